import asyncio
import json
import os
import signal
import threading
import time
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from choicerank.service.api.errors import Unavailable
from choicerank.service.api.scheduling.queues import Backlog, Lane
from choicerank.service.experiments.events.database import Database
from tests.servers import eventually, serving
from tests.service.api.clients import answer, connect, post
from tests.service.api.known import expected, request

HEAD = b"POST /rank HTTP/1.1\r\nhost: x\r\n"


def all_at_once(server, messages):
    """The answers to messages that the server finds waiting in one turn."""
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in messages]
        for connection in connections:
            connection.sendall(post(request()))
            answer(connection)
        server.process.send_signal(signal.SIGSTOP)
        for connection, message in zip(connections, messages, strict=True):
            connection.sendall(message)
        server.process.send_signal(signal.SIGCONT)
        return list(map(answer, connections))


def test_requests_scored_together_each_get_their_own_answer(store):
    cases = [
        ([10 * at, 100, 300 - at][: 2 + at % 2], model, slope)
        for at in range(20)
        for model, slope in (("mnl", -0.01), ("simpleh", 0.01))
    ]
    with serving(store) as server:
        answers = all_at_once(server, [post(request(*prices), model) for prices, model, _ in cases])
        assert server.metric("choicerank_network_duration_seconds_count") == len(cases)
    for (prices, _, slope), (_, _, body) in zip(cases, answers, strict=True):
        found = {each["id"]: each["probability"] for each in body["ranking"]}
        assert found == pytest.approx(expected(prices, slope))


def test_the_largest_sets_leave_a_worker_under_a_gigabyte(demo):
    example = json.loads(Path("examples/itinerary.json").read_text())
    offers = [example["alternatives"][at % 3] | {"id": at} for at in range(2000)]
    for model in ("simpleh", "pcmc", "hnet", "transformer"):
        body, headers = example | {"alternatives": offers}, {"X-Model": model}
        assert demo.client.post("/rank/itinerary", json=body, headers=headers).status_code == 200
    status = Path(f"/proc/{demo.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 1_000_000  # kB


def test_past_capacity_some_are_answered_and_the_rest_shed(store):
    with serving(store, "--max-wait", 0.005) as server:
        answers = all_at_once(server, [post(request(*range(300)))] * 200)
        shed = [headers for status, headers, _ in answers if status == 503]
        assert {status for status, _, _ in answers} == {200, 503}
        assert all(headers["Retry-After"] == "1" for headers in shed)
        assert server.metric("choicerank_requests_total", status=503) == len(shed)
        assert server.client.post("/rank", json=request(1)).status_code == 200


def test_callers_who_connect_during_a_long_turn_are_all_read_in_the_next(store):
    """Were they let in one a turn, none would find any work ahead of it."""
    with serving(store, "--max-wait", 0.005) as server, ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        connections = [stack.enter_context(connect(server)) for _ in range(500)]
        for connection in connections:
            connection.sendall(post(request(*range(300))))
        server.process.send_signal(signal.SIGCONT)
        statuses = [answer(connection)[0] for connection in connections]
    assert 0 < statuses.count(200) < 100
    assert set(statuses) == {200, 503}


def test_the_line_is_kept_short_while_overload_lasts(monkeypatch):
    clock = count()
    monkeypatch.setattr("choicerank.service.api.scheduling.queues.thread_time", lambda: next(clock))

    async def admitted(crowds):
        backlog, found = Backlog(max_wait=99), []
        for crowd in crowds:
            found.append(0)
            for _ in range(crowd):
                with suppress(Unavailable):
                    backlog.admit()
                    found[-1] += 1
            await asyncio.sleep(0)
        return found

    assert asyncio.run(admitted([90, 200, 200, 90, 10, 90])) == [90, 100, 20, 20, 10, 90]


def test_a_lane_refuses_at_once_what_it_could_not_start_soon():
    async def crowd():
        lane, release = Lane("test", 1, max_wait=1), threading.Event()
        taken = [asyncio.create_task(lane.run(release.wait, 30, cost=0.4)) for _ in range(3)]
        await asyncio.sleep(0)
        with pytest.raises(Unavailable):
            await lane.run(int, cost=0.1)
        release.set()
        assert await asyncio.gather(*taken) == [True] * 3
        assert await lane.run(int, cost=99) == 0

    asyncio.run(crowd())


def test_unfinished_bodies_fill_a_bounded_room_and_small_requests_pass(store):
    large = request(1, note="x" * 150_000)
    options = ["--max-body-bytes", 200_000, "--client-timeout", 60]
    with serving(store, *options) as server:
        with ExitStack() as stack:
            for _ in range(14):
                stack.enter_context(connect(server)).sendall(post(large)[:120_000])
                time.sleep(0.02)
            # Bodies of undeclared length are held to the same room.
            for _ in range(14):
                chunk = b"transfer-encoding: chunked\r\n\r\nfffff\r\n" + b" " * 120_000
                stack.enter_context(connect(server)).sendall(HEAD + chunk)
            eventually(lambda: server.client.post("/rank", json=large).status_code == 503)
            assert server.client.post("/rank", json=request(1)).status_code == 200
        eventually(lambda: server.client.post("/rank", json=large).status_code == 200)


@pytest.mark.parametrize("sent", [HEAD, post(request(1))[:-5]], ids=["headers", "body"])
def test_a_stalled_request_is_refused(server, sent):
    with connect(server) as connection:
        connection.sendall(sent)
        assert answer(connection)[0] == 408
        assert connection.recv(1) == b""


def test_a_dripping_client_is_cut_off(server):
    with connect(server) as connection, pytest.raises(ConnectionError):
        for byte in post(request(1, 2, 3)):
            connection.sendall(bytes([byte]))
            time.sleep(0.1)


def test_a_silent_connection_is_closed_and_one_between_requests_is_kept(server):
    with connect(server) as used, connect(server) as silent:
        used.sendall(post(request(1)))
        assert answer(used)[0] == 200
        assert silent.recv(1) == b""
        time.sleep(0.5)
        used.sendall(post(request(1)))
        assert answer(used)[0] == 200


def test_a_client_that_never_reads_is_cut_off(server):
    with connect(server) as connection, pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(
                post(request() | {"alternatives": [{"id": "x" * 400_000, "price": 1}]})
            )


def test_a_chunked_body_is_refused_before_it_ends(server):
    with connect(server) as connection:
        chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
        connection.sendall(HEAD + b"transfer-encoding: chunked\r\n\r\n" + 8 * chunk)
        assert answer(connection)[0] == 413


def test_a_declared_length_is_refused_before_the_body_starts(server):
    with connect(server) as connection:
        connection.sendall(HEAD + b"content-length: 9000000000\r\n\r\n")
        assert answer(connection)[0] == 413


def test_endless_headers_are_refused(server):
    with connect(server) as connection:
        connection.sendall(HEAD + b"x-long: " + b"x" * 66_000)
        assert answer(connection)[0] == 431


def test_deep_json_is_refused(server):
    for depth in (50_000, 400_000):  # read on the event loop, and in a thread
        response = server.client.post("/rank", content=b'{"a":' + b"[" * depth)
        assert response.status_code == 422
        assert "nested too deeply" in response.json()["error"]


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_open_requests_and_flushes_events(store, tmp_path, workers):
    events, sent = str(tmp_path / "events.db"), post(request(1, 2))
    options = ["--events", events, "--workers", workers, "--client-timeout", 60]
    with serving(store, *options) as server, connect(server) as connection:
        connection.sendall(sent)
        assert answer(connection)[0] == 200
        connection.sendall(sent[:-5])
        server.client.get("/healthz")
        server.process.terminate()
        eventually(lambda: server.log().count("Shutting down") == workers)
        connection.sendall(sent[-5:])
        assert answer(connection)[0] == 200
        assert server.process.wait(30) in (0, -signal.SIGTERM)
    with closing(Database.existing(events)) as database:
        assert len(list(database.requests("trip"))) == 2


def test_counters_equal_the_requests_sent_after_a_worker_is_killed(store):
    with serving(store, "--workers", 2) as server:
        server.client.headers["Connection"] = "close"
        server.client.get("/healthz")  # closes the connection that was kept alive
        first, second = server.workers()

        def send(count, paused):
            os.kill(paused, signal.SIGSTOP)  # which leaves them all to the other worker
            for _ in range(count):
                assert server.client.post("/rank", json=request(1, 2)).status_code == 200
            os.kill(paused, signal.SIGCONT)

        send(7, paused=second)
        send(5, paused=first)
        os.kill(first, signal.SIGKILL)
        eventually(lambda: len(set(server.workers()) - {first}) == 2)
        send(3, paused=second)
        assert server.metric("choicerank_requests_total", status=200) == 15
        assert server.metric("choicerank_request_duration_seconds_count", size="0-10") == 15


def test_a_worker_that_dies_with_a_health_check_unanswered_is_replaced_at_once(store):
    with serving(store, "--workers", 2) as server:
        worker = server.workers()[0]
        os.kill(worker, signal.SIGSTOP)
        time.sleep(2)  # checks come twice a second
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: len(set(server.workers()) - {worker}) == 2, seconds=20)


def test_requests_are_taken_during_the_drain_delay(store):
    with serving(store, "--drain-delay", 3) as server:
        server.process.terminate()
        eventually(lambda: "Shutting down" in server.log())
        response = httpx.post(f"{server.url}/rank", json=request(1), trust_env=False)
        assert (response.status_code, response.headers["Connection"]) == (200, "close")
