"""From training to a promotion and back to training, as a team would do it."""

import json

import numpy as np
import tomli_w

from choicerank.training.simulate import simulate
from tests.servers import eventually, serving
from tests.service.experiments.helpers import cli


def train(spec):
    cli("train", spec, "--models", "mnl")


def shoppers(spec, searches):
    """Each simulated search as a request, with every offer's true appeal."""
    table, _ = simulate("itinerary", searches, seed=1, alternatives=12)
    own, shared = (
        spec[part]["numeric"] + spec[part]["categorical"] for part in ("alternatives", "context")
    )
    searches = {}
    for row in table.to_dict("records"):
        empty = {"context": {name: row[name] for name in shared}, "alternatives": [], "top_k": 3}
        request, appeal = searches.setdefault(row["search"], (empty, {}))
        request["alternatives"].append({"id": row["offer"]} | {name: row[name] for name in own})
        appeal[row["offer"]] = row["true_probability"]
    return searches.values()


def test_the_better_challenger_is_found_promoted_and_retrained(tmp_path, monkeypatch):
    store, events = tmp_path / "store", tmp_path / "events.db"
    monkeypatch.setenv("CHOICERANK_STORE", str(store))
    monkeypatch.setenv("CHOICERANK_EVENTS", str(events))
    table, spec = simulate("itinerary", 800, alternatives=12)
    table.to_parquet(tmp_path / "history.parquet")
    spec["data"]["path"] = "history.parquet"
    # The incumbent is worse for certain: it has never heard of prices or journey times.
    blind = spec | {"alternatives": {"categorical": ["airline"]}}
    for name, each in (("blind.toml", blind), ("full.toml", spec)):
        (tmp_path / name).write_text(tomli_w.dumps(each))
        train(tmp_path / name)

    random, booked = np.random.default_rng(0), {"mnl@1": set(), "mnl@2": set()}
    searches = list(shoppers(spec, 1500))
    with serving(store) as server:

        def rank(request, user=None):
            headers = {"X-User-Id": user} if user else {}
            answer = server.client.post("/rank", json=request, headers=headers)
            return answer.raise_for_status().json()

        arms = "--arm", "mnl@1=50", "--arm", "mnl@2=50"
        cli("experiment", "start", "itinerary", "prices", *arms, "--force")
        eventually(lambda: rank(searches[0][0], "0")["variant"])
        bookings = 0
        for number, (request, appeal) in enumerate(searches):
            user = str(number % 1200)
            answer = rank(request, user)
            # People book only what they are shown, and only if it is what they wanted.
            wanted = random.choice(list(appeal), p=list(appeal.values()))
            if wanted in (each["id"] for each in answer["ranking"]):
                feedback = {"request_id": answer["request_id"], "chosen_id": wanted, "value": 90}
                server.client.post("/feedback", json=feedback).raise_for_status()
                booked[answer["variant"]].add(user)
                bookings += 1

        def complete_report():
            report = json.loads(cli("experiment", "report", "itinerary", "--json"))
            return sum(arm["rankings"] for arm in report["arms"]) == 1 + len(searches) and report

        report = eventually(complete_report)
        assert report["winner"] == "mnl@2"
        assert sum(arm["users"] for arm in report["arms"]) == 1200
        assert [arm["converted"] for arm in report["arms"]] == list(map(len, booked.values()))
        assert report["counts"]["bookings"] == bookings
        page = tmp_path / "report.html"
        assert "mnl@2 wins" in cli("experiment", "report", "itinerary", "--html", page)
        assert "mnl@2 wins" in page.read_text()

        cli("experiment", "stop", "itinerary")
        cli("promote", "itinerary", report["winner"], "--force")
        eventually(lambda: rank(searches[0][0])["version"] == 2)

        said = cli("events", "export", "itinerary", "--output", tmp_path / "export")
        assert f"Wrote {bookings:,} booked searches" in said
        train(tmp_path / "export" / "spec.toml")
        cli("promote", "itinerary")
        eventually(lambda: rank(searches[0][0])["version"] == 3)
        offer = searches[0][0]["alternatives"][0]
        pair = [offer | {"id": "dear", "price": 300}, offer | {"id": "cheap", "price": 100}]
        assert rank(searches[0][0] | {"alternatives": pair})["ranking"][0]["id"] == "cheap"
