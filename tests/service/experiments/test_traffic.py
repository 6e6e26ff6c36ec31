import json

import pytest

from choicerank.service.scoring.errors import ChoiceRankError
from choicerank.traffic import replay
from tests.servers import eventually, free_port, serving
from tests.service.api.known import publish
from tests.service.experiments.helpers import cli


def test_traffic_is_bounded_and_feeds_the_drift_counters_and_the_report(tmp_path):
    publish(tmp_path)
    shared = "--store", tmp_path, "--events", tmp_path / "events.db"
    cli("experiment", "start", "trip", "trial", "--arm=listed=1", "--arm=mnl=1", *shared[:2])
    with serving(tmp_path, *shared[2:], "--api-key", "key") as server:
        server.client.headers["Authorization"] = "Bearer key"
        with pytest.raises(ChoiceRankError, match="needs a valid key"):
            cli("traffic", server.url)
        with pytest.raises(ChoiceRankError, match="no task 'hotel': it has trip"):
            cli("traffic", server.url, "--task=hotel", "--api-key=key")
        with pytest.raises(ChoiceRankError, match="does not answer as a choicerank server"):
            cli("traffic", f"{server.url}/elsewhere", "--api-key=key")
        counts = replay(server.url, None, seconds=2, rate=100, users=10, api_key="key")
        for kind in ("unseen", "missing", "out_of_range"):
            eventually(lambda kind=kind: server.metric("choicerank_drift_total", kind=kind))
    report = json.loads(cli("experiment", "report", "trip", "--json", *shared))
    assert counts == {
        "searches answered 200": sum(arm["rankings"] for arm in report["arms"]),
        "bookings answered 200": report["counts"]["bookings"],
    }
    assert counts["searches answered 200"] <= 201


@pytest.mark.parametrize("url", ["", "localhost:8000", "file:///tmp", "http://", "http://a:b"])
def test_only_a_whole_http_address_is_taken(url):
    with pytest.raises(ChoiceRankError, match="url: expected an address"):
        cli("traffic", url)


def test_a_server_that_is_not_there_is_named():
    with pytest.raises(ChoiceRankError, match="no answer from http://127"):
        cli("traffic", f"http://127.0.0.1:{free_port()}")
