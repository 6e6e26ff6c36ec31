import math
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

from choicerank.service.experiments.analysis import report as words
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.log import EventLog
from choicerank.service.experiments.events.records import Feedback
from choicerank.service.experiments.live.state import Pin, read_live
from choicerank.service.scoring.release.store import Store
from tests.service.experiments.helpers import rank, report_of


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "events.db")


def test_each_figure_of_a_small_experiment(target):
    with closing(EventLog(target)) as log:
        log.feedback(Feedback(rank(log, "ann", seconds=0.001), "b", 100))
        log.feedback(Feedback(rank(log, "ann", seconds=0.002, top_k=2), 7, 50))
        log.feedback(Feedback(rank(log, "bo", seconds=0.003), "a", shown_ids=["a", "b"]))
        rank(log, "cy", seconds=0.004)
    arm, empty = report_of(target).arms
    assert (arm.users, arm.converted, arm.rankings, arm.value_per_user) == (3, 2, 4, 50)
    assert arm.conversion == pytest.approx(2 / 3)
    assert arm.mrr == pytest.approx((1 + 1 / 2 + 1) / 3)
    assert arm.nll == pytest.approx(-math.log(0.5 * (0.3 / 0.8) * (0.2 / 0.7)) / 3)
    assert arm.calibration_error == pytest.approx((0.5 + 0.5 / 0.8 + 0.5 / 0.7) / 3)
    assert arm.latency_p50_ms == pytest.approx(2.5)
    assert (empty.users, empty.conversion, empty.conversion_lift) == (0, None, None)


def test_a_booking_counts_for_no_arm_that_did_not_serve_it(path):
    with closing(EventLog(path)) as slow_worker, closing(EventLog(path)) as log:
        rank(slow_worker, "ann", arm=0)
        log.feedback(Feedback(rank(log, "ann", arm=1, stage=1), "a"))
    report = report_of(path)
    assert [(arm.users, arm.converted) for arm in report.arms] == [(1, 0), (0, 0)]
    assert [stage.users for stage in report.stages] == [[1, 0], [0, 0]]
    assert (report.counts.moved_users, report.counts.after_ramp) == (1, 1)


def test_a_ramp_ends_the_windows_of_users_who_stay_as_well(path):
    with closing(EventLog(path)) as log:
        log.feedback(Feedback(rank(log, "early"), "a"))
        before = rank(log, "stays")
        log.feedback(Feedback(rank(log, "new", stage=1), "a"))
        log.feedback(Feedback(before, "a"))
        log.feedback(Feedback(rank(log, "stays", stage=1), "a"))
        log.feedback(Feedback(rank(log, "new", arm=1), "a"))  # by a worker that is behind
    report = report_of(path)
    assert [stage.converted for stage in report.stages] == [[1, 0], [1, 0]]
    assert (report.counts.after_ramp, report.counts.open_windows) == (3, 1)


def test_late_feedback_counts_only_within_the_window(path, monkeypatch):
    with closing(EventLog(path)) as log:
        request_ids, now = [rank(log, "ann"), rank(log, "bo")], time.time()
        for request_id, hours in zip(request_ids, (23, 25), strict=True):
            monkeypatch.setattr(time, "time", lambda hours=hours: now + 3600 * hours)
            log.feedback(Feedback(request_id, "a"))
    counts = report_of(path).counts
    assert (counts.bookings, counts.after_window, counts.open_windows) == (1, 1, 0)
    assert report_of(path, window=2 * 86400).counts.bookings == 2


def run(path, users, bookings, values=(1, 1)):
    with closing(EventLog(path)) as log:
        for arm in (0, 1):
            for user in range(users[arm]):
                request_id = rank(log, f"{arm}-{user}", arm)
                if user < bookings[arm]:
                    log.feedback(Feedback(request_id, "b", values[arm]))


def test_a_winner_is_settled_once_closed_windows_show_it(path, monkeypatch):
    run(path, users=(400, 400), bookings=(20, 90), values=(500, 10))
    early = report_of(path)
    assert words.verdict(early).startswith("hnet wins so far: conversion against mnl is +350.0%")
    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert words.verdict(report_of(path)).startswith("hnet wins: ")
    assert report_of(path, metric="value").winner != "hnet"


@pytest.mark.parametrize("arm", [0, 1])
def test_one_wild_value_neither_blocks_nor_turns_a_verdict(path, arm):
    run(path, users=(400, 400), bookings=(60, 60), values=(100, 500))
    with closing(EventLog(path)) as log:
        log.feedback(Feedback(rank(log, "typo", arm), "b", 1e9))
    report = report_of(path, metric="value")
    assert report.winner == "hnet"
    assert (report.value_cap, report.counts.capped_users) == (500, 1)
    assert "Users capped: 1." in words.html(report)


def test_an_arm_that_loses_users_voids_the_verdict(path):
    run(path, users=(1000, 500), bookings=(20, 90))
    report = report_of(path)
    assert (report.verdict, report.winner) == ("invalid", None)
    assert "The sample-ratio check fails" in words.html(report)


def test_a_log_and_state_of_format_1_still_open(tmp_path):
    """These files were written by the first version. Never write them again."""
    folder = shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "hotel")
    (folder / "1").mkdir()
    live, path = read_live(Store(tmp_path), "hotel"), str(folder / "events.sqlite")
    assert (live.default, live.shadows) == (Pin(2, "hnet"), (Pin(1, "pcmc"),))

    report = report_of(path, live.experiment)
    assert [(arm.users, arm.converted) for arm in report.arms] == [(2, 1), (1, 1)]
    assert [(arm.value_per_user, arm.mrr) for arm in report.arms] == [(60, 0.5), (0, 1)]
    with closing(Database.existing(path)) as database:
        requests = list(database.requests("hotel"))
        booked = next(iter(database.bookings()))
    assert [body for _, body in requests] == [b'{"alternatives":[]}'] * 3

    with closing(EventLog(path, retention_days=1e6)) as log:
        assert not log.feedback(Feedback(booked.request_id, booked.chosen_id)).is_new
        rank(log, "ann")
    assert report_of(path, live.experiment).arms[0].users == 2
