import json

import numpy as np
import pytest

from choicerank.service.experiments.analysis import statistics
from choicerank.service.scoring.errors import InputError
from tests.servers import serving
from tests.service.api.known import publish, request
from tests.service.experiments.helpers import cli


def test_no_preference_is_found_in_one_run_of_twenty_however_often_it_is_read():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        second = random.integers(2, size=3000).cumsum()
        looks = (
            statistics.preference(np.array([at - second[at - 1], second[at - 1]]))
            for at in range(30, 3001, 60)
        )
        alarms += any(not each.low <= 0.5 <= each.high for each in looks)
    assert alarms <= 10


def test_users_who_like_cheap_offers_prefer_the_ranking_that_does(target, tmp_path, monkeypatch):
    publish(tmp_path / "store")
    monkeypatch.setenv("CHOICERANK_STORE", str(tmp_path / "store"))
    cli("experiment", "start", "trip", "mixed", "--interleave", "simpleh", "mnl@1")
    with pytest.raises(InputError, match="no weights"):
        cli("experiment", "ramp", "trip", "--arm", "simpleh=1", "--arm", "mnl@1=3")
    random, tops = np.random.default_rng(0), set()
    with serving(tmp_path / "store", "--events", target) as server:
        for user in range(120):
            prices = np.sort(random.uniform(50, 900, 6)).tolist()
            headers = {"X-User-Id": str(user % 100)}
            answer = server.client.post(
                "/rank", json=request(*prices, top_k=4), headers=headers
            ).json()
            shown = [each["id"] for each in answer["ranking"]]
            assert (answer["variant"], set(shown[:2])) == ("interleaved", {"offer0", "offer5"})
            tops.add(shown[0])
            chosen = "offer5" if user % 5 == 0 else "offer1"
            server.client.post(
                "/feedback", json={"request_id": answer["request_id"], "chosen_id": chosen}
            )
    assert len(tops) == 2
    found = json.loads(cli("experiment", "report", "trip", "--events", target, "--json"))
    assert (found["winner"], found["votes"]) == ("mnl@1", [20, 80])
    said = cli(
        "experiment", "report", "trip", "--events", target, "--html", tmp_path / "report.html"
    )
    assert said.startswith("Ship mnl@1.")
    assert 'class="verdict ship"' in (tmp_path / "report.html").read_text()
