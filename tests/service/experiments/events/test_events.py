import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from choicerank.service.experiments.events import database as tables
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.log import EventLog
from choicerank.service.experiments.events.records import EventLogError, Feedback
from choicerank.service.scoring.errors import InputError
from tests.servers import eventually
from tests.service.experiments.helpers import EXPERIMENT, no_room_on_disk, rank, report_of


def test_closing_writes_what_is_queued(target):
    with closing(EventLog(target)) as log:
        for user in range(1000):
            rank(log, str(user), user % 2)
    assert (log.written, log.dropped) == (1000, 0)
    assert [arm.users for arm in report_of(target).arms] == [500, 500]


def test_workers_that_start_together_share_one_secret_that_outlasts_them(target):
    with ThreadPoolExecutor(4) as pool:
        logs = list(pool.map(EventLog, [target] * 4))
    for log in logs:
        eventually(lambda log=log: rank(log) and log.written)
    request_ids = [rank(log) for log in logs]
    for log in logs:
        log.close()
    with closing(EventLog(target)) as restarted:
        assert all(restarted.feedback(Feedback(each, "a")).is_new for each in request_ids)
    assert report_of(target).arms[0].users == 1


def test_feedback_counts_once_when_it_races_to_several_workers(target):
    with closing(EventLog(target)) as one, closing(EventLog(target)) as other:
        request_id = rank(one, arm=1)
        sent = [(one, 7), (other, "7")] * 4
        with ThreadPoolExecutor(8) as pool:
            new = pool.map(lambda to: to[0].feedback(Feedback(request_id, to[1], 120)).is_new, sent)
            assert sum(new) == 1
    report = report_of(target)
    assert (report.counts.bookings, report.arms[1].value_per_user) == (1, 120)


def test_feedback_counts_for_its_arm_though_its_ranking_was_dropped(target):
    with closing(EventLog(target, queue_bytes=0)) as log:
        log.feedback(Feedback(rank(log, arm=1), "a"))
    report = report_of(target)
    assert (log.written, log.dropped, report.counts.without_ranking) == (0, 1, 1)
    assert [(arm.users, arm.converted) for arm in report.arms] == [(0, 0), (1, 1)]


def test_an_offer_never_shown_counts_for_nothing_and_blocks_no_correction(target):
    with closing(EventLog(target)) as log:
        log.feedback(Feedback(rank(log, "cut by top_k", top_k=2), "a"))
        log.feedback(Feedback(rank(log, "not on the page"), "b", shown_ids=["a", 7]))
        log.feedback(Feedback(rank(log, "odd text"), "\0'; --" + "é" * 5000))
        corrected = rank(log, "corrected")
        log.feedback(Feedback(corrected, "typo"))
        log.feedback(Feedback(corrected, "b"))
    report = report_of(target)
    assert (report.counts.never_shown, report.arms[0].converted) == (4, 1)


def test_only_our_own_request_ids_are_taken(target, tmp_path):
    with closing(EventLog(target)) as log, closing(EventLog(str(tmp_path / "other.db"))) as other:
        ours = rank(log)
        altered = [ours[:at] + "01"[ours[at] == "0"] + ours[at + 1 :] for at in range(len(ours))]
        for request_id in [rank(other), "", "é", ours[:-2], ours.upper(), ours + "\n", *altered]:
            with pytest.raises(InputError, match="request_id"):
                log.feedback(Feedback(request_id, "a"))


def test_a_user_id_is_stored_as_a_hash_that_differs_between_logs(tmp_path):
    hashes = set()
    for path in (str(tmp_path / "one.db"), str(tmp_path / "other.db")):
        with closing(EventLog(path)) as log:
            request_id = rank(log, "ann@example.com")
            log.feedback(Feedback(request_id, "a"))
        with closing(Database.existing(path)) as database:
            stored = [*database.rankings(EXPERIMENT.id), *database.bookings()]
        assert "ann@" not in repr(stored)
        assert stored[0].ticket.user.hex() not in request_id
        hashes |= {each.ticket.user for each in stored}
    assert len(hashes) == 2


def test_old_events_are_deleted_and_the_report_says_so(target, monkeypatch):
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now - 3 * 86400)
        with closing(EventLog(target)) as log:
            log.feedback(Feedback(rank(log, "old"), "a"))
    with closing(EventLog(target, retention_days=4)) as log:
        rank(log, "new")
    before = report_of(target)
    EventLog(target, retention_days=2).close()
    after = report_of(target)
    assert (before.arms[0].users, before.counts.bookings, before.events_expired) == (2, 1, False)
    assert (after.arms[0].users, after.counts.bookings, after.events_expired) == (1, 0, True)


def test_acknowledged_feedback_survives_kill_9(target):
    script = """
import os, signal, sys
from choicerank.service.experiments.events.log import EventLog
from choicerank.service.experiments.events.records import Feedback
from tests.service.experiments.helpers import rank
log = EventLog(sys.argv[1])
for user in range(20):
    log.feedback(Feedback(rank(log, str(user), user % 2), "a"))
os.kill(os.getpid(), signal.SIGKILL)
"""
    killed = subprocess.run([sys.executable, "-c", script, target], cwd=Path(__file__).parents[4])
    assert killed.returncode == -signal.SIGKILL
    assert [arm.converted for arm in report_of(target).arms] == [10, 10]


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def test_an_outage_loses_nothing_acknowledged_and_the_log_recovers(target, request, caplog):
    is_postgres = target.startswith("postgresql")
    outage = stopped(request.getfixturevalue("postgres_server")) if is_postgres else None
    with closing(EventLog(target, queue_bytes=50_000)) as log:
        log.feedback(Feedback(rank(log, "before"), "a"))
        with outage or no_room_on_disk():
            during = [rank(log, str(user), user % 2, body=os.urandom(1000)) for user in range(200)]
            with pytest.raises(EventLogError, match="is unavailable"):
                log.feedback(Feedback(during[-1], "a"))
            eventually(lambda: "ranking goes on" in caplog.text)
            assert 100 < log.dropped < 200
        assert log.feedback(Feedback(during[-1], "a"))
        eventually(lambda: log.written + log.dropped == 201)
    report = report_of(target)
    assert [arm.converted for arm in report.arms] == [1, 1]
    assert sum(arm.rankings for arm in report.arms) == log.written


def test_a_worker_starts_while_the_database_is_away(postgres_server, postgres_url):
    with stopped(postgres_server):
        log = EventLog(postgres_url)
        assert rank(log) != rank(log)
        assert log.dropped == 2
    with closing(log):
        eventually(lambda: rank(log) and log.written)


def test_what_shutdown_cannot_write_is_counted(postgres_server, postgres_url, caplog):
    log = EventLog(postgres_url.replace("postgres@", "postgres:hunter2@"))
    with stopped(postgres_server):
        rank(log)
        log.close()
    assert log.dropped == 1
    assert "1 rankings were never written" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_locked_database_does_not_hold_up_a_ranking(tmp_path):
    path = str(tmp_path / "events.db")
    with closing(EventLog(path)) as log, closing(sqlite3.connect(path)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        for _ in range(500):
            rank(log, body=b" " * 10_000)
        assert log.written == 0
    assert (log.written, log.dropped) == (500, 0)


def test_workers_share_a_session_behind_pgbouncer(postgres_server, postgres_url):
    with postgres_server.pooled() as url:
        with closing(EventLog(url)) as one, closing(EventLog(url)) as other:
            for user in range(20):
                for arm, log in enumerate((one, other)):
                    assert log.feedback(Feedback(rank(log, f"{arm}-{user}", arm), "a"))
        assert [(arm.rankings, arm.converted) for arm in report_of(url).arms] == [(20, 20)] * 2


def test_a_newer_format_is_refused(target, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tables, "FORMAT", tables.FORMAT + 1)
        EventLog(target).close()
    with closing(Database(target)) as database, pytest.raises(EventLogError, match="upgrade"):
        database.prepare()


@pytest.mark.parametrize("bad", ["mysql://db/x", "", ":memory:", "postgresql://u:hunter2@h:x/d"])
def test_a_target_that_cannot_hold_events_is_refused(bad):
    with pytest.raises(InputError, match="events: ") as raised:
        Database(bad)
    assert "hunter2" not in str(raised.value)


def test_reading_never_makes_a_log(tmp_path):
    with pytest.raises(EventLogError, match="no event log"):
        Database.existing(str(tmp_path / "typo.db"))
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("not a database, though long enough to pass for one")
    with pytest.raises(EventLogError, match="not a database"):
        Database.existing(str(tmp_path / "notes.txt"))
