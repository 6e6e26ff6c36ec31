"""Changes to the store, as a running server sees them."""

import json
import os
import subprocess
import sys

import pytest

from choicerank.service.experiments.live import changes
from choicerank.service.experiments.live.state import Pin, change_live
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.release.store import Store
from tests.servers import eventually, serving
from tests.service.api.clients import load
from tests.service.api.known import SCHEMA, expected, publish, request, shares

PRICES = (100, 150)


def version(server):
    return server.client.post("/rank", json=request(*PRICES)).json()["version"]


def force_live(store, number):
    """As if the release were damaged after `promote` had checked it."""
    change_live(Store(store), "trip", lambda live: live.but(default=Pin(number), earlier=(Pin(1),)))


def truncate(folder):
    (folder / "simpleh.onnx").write_bytes((folder / "simpleh.onnx").read_bytes()[:40])
    return "simpleh.onnx fails its checksum"


def alter(folder):
    (folder / "mnl.onnx").write_bytes((folder / "simpleh.onnx").read_bytes())
    return "mnl.onnx fails its checksum"


def outdate(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    return "has format 99"


def test_twenty_promotions_and_rollbacks_under_load_fail_no_request(store):
    slopes = {1: -0.01}
    with serving(store, "--workers", 2) as server, load(server, request(*PRICES)) as responses:

        def wait_for_both_workers(changed):
            eventually(lambda: server.log().count('"serving"') == 2 * (1 + changed))
            seen = len(responses)
            eventually(lambda: len(responses) > seen + 8)

        for turn in range(20):
            number = int(publish(store, slope=-(turn + 2) / 100).name)
            slopes[number] = -(turn + 2) / 100
            changes.promote(Store(store), "trip", str(number))
            wait_for_both_workers(2 * turn + 1)
            changes.rollback(Store(store), "trip")
            wait_for_both_workers(2 * turn + 2)
    for response in responses:
        assert shares(response) == pytest.approx(
            expected(PRICES, slopes[response.json()["version"]])
        )
    assert {response.json()["version"] for response in responses} == slopes.keys()


def test_a_damaged_release_changes_nothing_and_shows(store):
    with serving(store) as server:
        for damage in (truncate, alter, outdate):
            folder = publish(store, slope=-1)
            cause = damage(folder)
            force_live(store, int(folder.name))
            eventually(lambda cause=cause: cause in server.log())
            assert version(server) == 1
            headers = {"X-Model": f"mnl@{folder.name}"}
            assert server.client.post("/rank", json=request(1), headers=headers).status_code == 503
        assert server.metric("choicerank_release_loads_total", outcome="failed") >= 3

        (store / "trip" / "live.json").write_text("{")
        eventually(lambda: "live.json" in server.log())
        assert version(server) == 1

        (store / "trip" / "live.json").unlink()
        force_live(store, int(publish(store).name))
        eventually(lambda: version(server) == 5)


def test_no_content_of_the_store_ends_the_watch(store):
    path = store / "trip" / "live.json"
    changes.start(Store(store), "trip", "t", {"mnl": 1, "simpleh": 1})
    live = json.loads(path.read_text())
    faults = [
        {"stages": []},
        {"arms": []},
        {"id": -1},
        {"arms": [{"name": "a\n", "version": 1, "model": "mnl"}] * 2},
        *(
            {"stages": [{"started": 0, "runs": [run]}]}
            for run in ([0, 5], [2, 10_000], [0, 10**15])
        ),
    ]
    texts = [json.dumps(live | {"experiments": [live["experiments"][0] | each]}) for each in faults]
    deep = '{"x":' + "[" * 100_000 + "]" * 100_000 + "}"

    def pipe(file):
        file.unlink()
        os.mkfifo(file)

    with serving(store) as server:

        def change_is_refused(change, *arguments):
            before = server.log().count("not serving a change")
            change(*arguments)
            eventually(lambda: server.log().count("not serving a change") > before, seconds=20)
            answer = server.client.post("/rank", json=request(1), headers={"X-User-Id": "ann"})
            assert answer.status_code == 200
            path.unlink()
            number = int(publish(store).name)
            force_live(store, number)
            eventually(lambda: version(server) == number, seconds=20)

        for text in [*texts, deep]:
            change_is_refused(path.write_text, text)
        change_is_refused(pipe, path)
        for damage in (pipe, lambda file: file.write_text(deep)):
            folder = publish(store)
            damage(folder / "manifest.json")
            change_is_refused(force_live, store, int(folder.name))


def test_a_new_worker_falls_back_to_the_release_that_was_live(store):
    truncate(publish(store))
    force_live(store, 2)
    alter(publish(store, "hotel"))
    with serving(store, "--default-task", "trip") as server:
        assert version(server) == 1
        assert server.client.post("/rank/hotel", json=request(1)).status_code == 503


def test_with_nothing_intact_it_does_not_start(store):
    cause = alter(store / "trip" / "1")
    command = [sys.executable, "-m", "choicerank", "serve", "--store", store, "--workers", "2"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, cause in result.stderr) == (1, True)


def test_a_new_task_is_served_and_the_default_stays(store):
    with serving(store) as server:
        publish(store, "hotel")
        eventually(lambda: server.client.post("/rank/hotel", json=request(1)).is_success)
        assert server.client.post("/rank", json=request(1)).json()["task"] == "trip"
        assert "/rank/hotel" in server.client.get("/openapi.json").json()["paths"]


def test_arms_of_different_schemas_serve_side_by_side(store):
    fare = Schema(alternatives=(Feature(name="fare", kind="numeric"),))
    publish(store, schema=fare)
    changes.start(Store(store), "trip", "t", {"mnl@1": 1, "mnl@2": 1, "listed": 1}, force=True)
    body = request(200, 100)
    body["alternatives"][0]["fare"], body["alternatives"][1]["fare"] = 10, 30
    truth = {"mnl@1": expected([200, 100]), "mnl@2": expected([10, 30]), "listed": expected([0, 0])}
    with serving(store) as server:

        def variant(**headers):
            response = server.client.post("/rank", json=body, headers=headers)
            name = response.json()["variant"]
            assert response.headers.get("X-Variant") == name
            assert shares(response) == pytest.approx(truth[name or "mnl@1"])
            return name

        arms = [variant(**{"X-User-Id": str(user)}) for user in range(60)]
        assert set(arms) == truth.keys()
        assert arms == [variant(**{"X-User-Id": str(user)}) for user in range(60)]
        assert variant() is variant(**{"X-User-Id": "1", "X-Model": "mnl"}) is None
        counted = server.metric("choicerank_requests_total", variant="listed")
        assert counted == 2 * arms.count("listed")
        assert len(server.client.get("/models").json()["tasks"]["trip"]["experiment"]["arms"]) == 3


def test_shadows_report_agreement_and_leave_the_answer_alone(store):
    publish(store, slope=-0.02, schema=Schema(alternatives=SCHEMA.alternatives[:1]))
    changes.shadow(Store(store), "trip", ["simpleh", "mnl@2"], 1.0)
    with serving(store) as server:
        response = server.client.post("/rank", json=request(*PRICES))
        assert shares(response) == pytest.approx(expected(PRICES))
        eventually(lambda: server.metric("choicerank_shadow_total") == 2)
        assert server.metric("choicerank_shadow_total", model="simpleh", outcome="disagreed") == 1
        assert server.metric("choicerank_shadow_total", version=2, outcome="agreed") == 1
        distance = expected(PRICES, -0.02)["offer0"] - expected(PRICES)["offer0"]
        assert server.metric("choicerank_shadow_distance_sum", version=2) == pytest.approx(distance)
        assert server.metric("choicerank_requests_total") == 1
