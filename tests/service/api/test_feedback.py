"""The event log behind real servers, and what goes wrong with it."""

import json
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.live import changes
from choicerank.service.scoring.release.store import Store
from tests.nginx import nginx
from tests.postgres import postgres
from tests.servers import eventually, free_port, serving
from tests.service.api.known import request


def rank(client, user="someone", **more):
    response = client.post("/rank", json=request(100, 150, **more), headers={"X-User-Id": user})
    assert response.status_code == 200
    return response


def book(client, ranked):
    body = {"request_id": ranked.json()["request_id"], "chosen_id": "offer0", "value": 10}
    return client.post("/feedback", json=body)


def stored_bookings(events):
    with closing(Database.existing(str(events))) as database:
        return len(list(database.bookings()))


def test_acknowledged_feedback_counts_once_and_survives_a_kill(store, tmp_path):
    events = tmp_path / "events.db"
    with serving(store, "--events", events) as server:
        ranked = rank(server.client, email="s3cret@example.com")
        eventually(lambda: server.metric("choicerank_events_total", outcome="written") == 1)
        forged = server.client.post("/feedback", json={"request_id": "0" * 80, "chosen_id": 1})
        assert (forged.status_code, forged.json()["field"]) == (422, "request_id")
        typo = {"request_id": ranked.json()["request_id"], "chosen_id": "offer0", "Value": 10}
        assert server.client.post("/feedback", json=typo).json()["field"] == "value"
        assert [book(server.client, ranked).json()["duplicate"] for _ in "12"] == [False, True]
        server.process.kill()
    assert stored_bookings(events) == 1
    with closing(Database.existing(str(events))) as database:
        ((_, body),) = database.requests("trip")
    assert b"offer0" in body
    assert b"s3cret" not in body


def test_feedback_that_is_not_a_plain_booking_is_refused(store, tmp_path):
    events = tmp_path / "events.db"
    with serving(store, "--events", events) as server:
        booking = {"request_id": rank(server.client).json()["request_id"], "chosen_id": "offer0"}

        def outcome(**more):
            response = server.client.post("/feedback", json=booking | more)
            return response.status_code, response.json().get("field")

        assert outcome(type="click") == (422, "type")
        assert outcome(shown_ids=list(range(2001))) == (413, "shown_ids")
        assert outcome(shown_ids=["x" * 2**20]) == (413, "body")
        assert stored_bookings(events) == 0
        assert outcome(shown_ids=list(range(2000))) == (200, None)


def test_without_events_nothing_is_stored(store):
    before = sorted(store.parent.rglob("*"))
    with serving(store) as server:
        assert book(server.client, rank(server.client)).status_code == 409
    assert sorted(store.parent.rglob("*")) == before


def check_an_outage(server, events, begin, end):
    assert book(server.client, rank(server.client)).status_code == 200
    begin()
    ranked = rank(server.client)
    refused = book(server.client, ranked)
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    eventually(lambda: "ranking goes on" in server.log())
    rank(server.client)
    end()
    eventually(lambda: book(server.client, ranked).status_code == 200)
    eventually(lambda: server.metric("choicerank_events_total", outcome="written") == 3)
    assert stored_bookings(events) == 2


def test_a_database_that_goes_away(store):
    with postgres() as database, serving(store, "--events", database.url) as server:
        check_an_outage(server, database.url, database.stop, database.start)


def test_a_lock_on_the_tables_holds_up_no_feedback_shutdown_or_start_for_long(store):
    with postgres() as database, serving(store, "--events", database.url) as server:
        with database.locked():
            ranked = rank(server.client)
            with ThreadPoolExecutor(60) as pool:
                answers = pool.map(book, [server.client] * 60, [ranked] * 60)
                assert {each.status_code for each in answers} == {503}
            command = [sys.executable, "-m", "choicerank", "serve", "--port", str(free_port())]
            options = ["--store", store, "--events", database.url]
            server.process.terminate()
            second = subprocess.run(command + options, capture_output=True, text=True, timeout=60)
            server.process.wait(30)
        assert (second.returncode, "lock timeout" in second.stderr) == (1, True)
        assert "1 rankings were never written" in server.log()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk(store, tmp_path):
    """A limit on the size of files stands in: the database is past it, and the log is not."""
    events = tmp_path / "events.db"
    with serving(store, "--events", events) as server:

        def allow(size):
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, -1))

        check_an_outage(server, events, lambda: allow(8192), lambda: allow(-1))


def test_two_replicas_behind_nginx_with_one_postgresql(store, tmp_path):
    changes.start(Store(store), "trip", "t", {"mnl": 50, "simpleh": 50})
    booked = {"mnl": 0, "simpleh": 0}
    with postgres() as database:
        events = ["--events", database.url]
        with (
            serving(store, *events) as first,
            serving(store, *events) as second,
            nginx(tmp_path, [first, second]) as client,
        ):
            for user in map(str, range(60)):
                one, other = rank(client, user), rank(client, user)
                assert one.headers["X-Replica"] != other.headers["X-Replica"]
                assert one.headers["X-Variant"] == other.headers["X-Variant"]
                if int(user) % 3:
                    # The first goes to the replica that did not rank it, the second to the other.
                    duplicates = [book(client, other).json()["duplicate"] for _ in "12"]
                    assert duplicates == [False, True]
                    booked[one.headers["X-Variant"]] += 1
        command = [sys.executable, "-m", "choicerank", "experiment", "report", "trip", "--json"]
        report = json.loads(subprocess.check_output([*command, "--store", store, *events]))
    assert report["counts"]["bookings"] == 40
    assert {arm["name"]: arm["converted"] for arm in report["arms"]} == booked
    assert sum(arm["rankings"] for arm in report["arms"]) == 120
