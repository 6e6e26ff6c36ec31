"""`health`, `evaluate --against`, `retrain` and `prune`, on a site whose truth is known."""

import json
import shutil
import time

import numpy as np
import pytest
import tomli_w
from typer.testing import CliRunner

import choicerank
from choicerank.cli import app
from choicerank.service.experiments.live.state import read_live
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import Store
from tests import site
from tests.servers import serving
from tests.service.experiments.helpers import cli

HOUR_AGO = time.time() - 3600


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    site.bookings(np.random.default_rng(0), 3000).to_csv(folder / "old.csv", index=False)
    (folder / "spec.toml").write_text(tomli_w.dumps(site.spec(folder / "old.csv")))
    choicerank.train(folder / "spec.toml", store=folder / "store", models=["mnl"])
    return folder


@pytest.fixture
def store(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("CHOICERANK_STORE", str(tmp_path / "store"))
    return shutil.copytree(trained / "store", tmp_path / "store")


@pytest.fixture
def traffic(store, target):
    random, clock = np.random.default_rng(1), [HOUR_AGO - 86400]

    def send(count, **options):
        site.log_traffic(target, store, random, count, clock[0], **options)
        clock[0] += count

    return send


def health(target):
    result = CliRunner().invoke(
        app, ["health", "trips", "--events", str(target), "--json"], catch_exceptions=False
    )
    findings = json.loads(result.stdout)["findings"]
    assert result.exit_code == bool(findings)
    return {(each["feature"], each["kind"]): each["message"] for each in findings}


@pytest.mark.parametrize("fault", site.FAULTS)
def test_health_names_a_broken_feed_within_2000_requests(traffic, target, fault):
    feed, *expected = site.FAULTS[fault]
    traffic(8000)
    assert health(target) == {}
    traffic(2000, feed=feed)
    assert health(target)[tuple(expected)].startswith(expected[0])


def test_health_notices_feedback_that_stops_or_surprises(traffic, target):
    traffic(4000, booked=0.05)
    traffic(2000, booked=0)
    assert list(health(target)) == [(None, "feedback")]
    traffic(2000, choose=lambda shares: np.arange(len(shares)) % site.SIZE)
    assert set(health(target)) == {(None, "nll"), (None, "calibration")}


def test_the_server_counts_the_same_signals_and_its_refusals(store, target):
    random = np.random.default_rng(2)
    with serving(store, "--events", target) as server:

        def send(feed, count):
            for body in site.requests(feed(site.offers(random, count))):
                answer = server.client.post("/rank", json=body).json()
            return answer

        answer = send(lambda table: table, 500)
        assert server.metric("choicerank_findings_total") == 0
        booking = {"request_id": answer["request_id"], "chosen_id": answer["ranking"][0]["id"]}
        assert server.client.post("/feedback", json=booking).json() == {
            "recorded": True,
            "duplicate": False,
        }
        assert server.metric("choicerank_judged_total", sum="top_chosen") == 1
        never_shown = server.client.post("/feedback", json=booking | {"chosen_id": "advert"}).json()
        assert (never_shown["recorded"], "not among those shown" in never_shown["reason"]) == (
            False,
            True,
        )
        for feed, feature, kind in site.FAULTS.values():
            send(feed, 500)
            assert server.metric("choicerank_findings_total", feature=feature, kind=kind) == 1
        send(lambda table: table.assign(hours=None), 100)
        assert server.metric("choicerank_refusals_total", feature="hours") == 100
    assert ("hours", "refused") in health(target)


def test_releases_are_compared_only_on_searches_that_are_new_to_both(
    traffic, target, trained, tmp_path
):
    traffic(120, booked=1)
    cli("events", "export", "trips", "--events", target, "--output", tmp_path / "out")
    choicerank.train(
        tmp_path / "out/spec.toml",
        store=tmp_path / "store",
        models=["mnl"],
        test_share=0,
        preset="published",
    )
    for source in ["--events", target], [tmp_path / "out/searches.jsonl.gz"]:
        with pytest.raises(InputError, match="only 0 of 120 booked searches are new"):
            cli("evaluate", "trips", *source, "--against", 2)
    traffic(3000)
    found = json.loads(cli("evaluate", "trips", "--events", target, "--against", 2, "--json"))
    assert (found["first"], found["second"], found["verdict"]) == ("mnl@1", "mnl@2", "better")
    assert "Left out 120 searches that a release trained on." in found["notes"]
    assert "cabin = economy" in [each["name"] for each in found["segments"]]
    assert "mnl@2 is worse than mnl@1" in cli(
        "evaluate", "trips", "--events", target, "--model", 2, "--against", 1
    )
    assert "trained on 2,400 of these 3,000" in cli("evaluate", "trips", trained / "old.csv")


def retrain(trained, target):
    return json.loads(
        cli("retrain", trained / "spec.toml", "--events", target, "--promote", "--json")
    )


def test_retrain_follows_tastes_but_not_under_an_experiment(traffic, target, trained, store):
    traffic(100, tastes=site.NEW)
    assert retrain(trained, target)["version"] is None
    traffic(6000, tastes=site.NEW)
    cli("experiment", "start", "trips", "trial", "--arm", "mnl=1", "--arm", "listed=1")
    held = retrain(trained, target)
    assert (held["promoted"], "trial is running" in held["reason"]) == (False, True)
    cli("experiment", "stop", "trips")
    before = site.divergence(choicerank.load("trips", store=store), site.NEW)
    assert retrain(trained, target)["promoted"]
    assert read_live(Store(store), "trips").default.version == 3
    assert site.divergence(choicerank.load("trips", store=store), site.NEW) < before / 10
    assert "releases of trips: 2." in cli("prune", "trips", "--keep", 1)
    assert Store(store).versions("trips") == [1, 3]


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "choose",
    [None, lambda shares: np.arange(len(shares)) % site.SIZE, lambda shares: shares.argmax(1)],
    ids=["no better", "at random", "always the first"],
)
def test_retrain_promotes_neither_an_equal_nor_corrupted_feedback(traffic, target, trained, choose):
    traffic(6000, choose=choose)
    found = retrain(trained, target)
    assert (found["version"], found["promoted"]) == (2, False)
