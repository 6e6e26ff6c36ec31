"""Conversion, on a shop whose truth is known, and the loop from a policy to a verdict."""

import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import choicerank
from tests.servers import eventually, serving
from tests.service.experiments.helpers import cli
from tests.shop import request_of

pytestmark = pytest.mark.filterwarnings("ignore:alternatives")


@pytest.fixture(scope="module")
def ranker(shop):
    return choicerank.load("stays", store=shop.store)


def rows_of(ranked, record):
    ids = [offer["hotel_id"] for offer in record["offers"]]
    return [ids.index(each["id"] if isinstance(each, dict) else each.id) for each in ranked]


def test_conversion_is_near_the_truth_and_is_the_sum_of_its_parts(shop, ranker):
    searches = shop.shop.searches(np.arange(6000, 6600))
    records = list(searches.records())
    past = shop.histories()
    pages = [ranker.rank(**request_of(each, history=past[each["customer"]])) for each in records]
    truth = searches.chances(np.array(list(map(rows_of, pages, records)))).sum(1)
    assert np.mean([each.conversion for each in pages]) == pytest.approx(
        0.95 * truth.mean(), rel=0.15
    )
    assert sum(each.booking_probability for each in pages[0]) == pytest.approx(pages[0].conversion)
    table = ranker.predict(pd.DataFrame(records[:5]))
    of_strangers = [ranker.rank(**request_of(each)).conversion for each in records[:5]]
    assert table.conversion[::10].tolist() == pytest.approx(of_strangers)
    assert "prices in the log followed demand" in (shop.result.folder / "report.html").read_text()


@pytest.mark.parametrize("top_k", [None, 3])
def test_raising_any_price_never_raises_conversion(shop, ranker, top_k):
    for at, record in enumerate(shop.records[:10]):
        body, found = copy.deepcopy(request_of(record, top_k=top_k)), []
        for body["alternatives"][at]["price"]["amount"] in np.geomspace(5, 50_000, 40).tolist():
            found.append(ranker.rank(**body).conversion)
        assert (np.diff(found) <= 1e-9).all()
        assert top_k or found[-1] < found[0]
    assert ranker.explain(**request_of(record))["conversion_elasticity"] < -0.3


def test_a_sampled_log_gives_the_whole_logs_conversion(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"s": np.repeat(np.arange(20_000), 3), "eur": random.uniform(50, 150, 60_000)}
    )
    utility = np.column_stack([(-table.eur / 40).to_numpy().reshape(-1, 3), np.full(20_000, 0.8)])
    choice = (utility + random.gumbel(size=utility.shape)).argmax(1)
    table["booked"] = np.eye(4)[choice, :3].ravel()
    sampled = table[np.repeat((choice < 3) | (random.random(20_000) < 0.2), 3)]
    data = {"set_id": "s", "choice": "booked", "unbooked_rate": 0.2}
    spec = {"task": "t", "data": data, "alternatives": {"numeric": ["eur"], "price": "eur"}}
    choicerank.train(spec, data=sampled, store=tmp_path, models=["mnl"])
    found = choicerank.load("t", store=tmp_path).predict(table).conversion.mean()
    assert found == pytest.approx((choice < 3).mean(), rel=0.05)


def test_the_report_names_the_policy_that_earns_more(shop, tmp_path, monkeypatch):
    store, events = shutil.copytree(shop.store, tmp_path / "store"), tmp_path / "events.db"
    monkeypatch.setenv("CHOICERANK_STORE", str(store))
    (tmp_path / "margin.json").write_text('{"maximize": "bonus"}')
    cli("policy", "set", "stays", "margin", tmp_path / "margin.json")
    assert "margin: " in cli("policy", "list", "stays")
    cli("experiment", "start", "stays", "money", "--arm", "mnl=50", "--arm", "mnl+margin=50")
    searches, random = shop.shop.searches(np.arange(6000, 14_000)), np.random.default_rng(0)
    with serving(store, "--events", events) as server:
        for at, record in enumerate(searches.records()):
            for offer in record["offers"]:
                offer["bonus"] = 100 * (random.random() < 0.2)
            body = request_of(record, top_k=2)
            answer = server.client.post("/rank", json=body, headers={"X-User-Id": str(at)}).json()
            assert answer["policy"] == {"mnl": None, "mnl+margin": "margin"}[answer["variant"]]
            rows = rows_of(answer["ranking"], record)
            own = searches._replace(utility=searches.utility[[at]] + 1, sensitivity=0)
            place = np.searchsorted(own.chances(np.array([rows]))[0].cumsum(), random.random())
            if place < len(rows):
                offer = record["offers"][rows[place]]
                booking = {"request_id": answer["request_id"], "chosen_id": offer["hotel_id"]}
                sent = server.client.post("/feedback", json=booking | {"value": offer["bonus"]})
                assert sent.json()["recorded"]
        cli("policy", "default", "stays", "margin")
        eventually(lambda: server.client.post("/rank", json=body).json()["policy"] == "margin")
        assert (
            server.client.post("/rank", json=body | {"policy": "other"}).json()["field"] == "policy"
        )
    report = json.loads(
        cli("experiment", "report", "stays", "--events", events, "--metric", "value", "--json")
    )
    assert (report["winner"], report["counts"]["never_shown"]) == ("mnl+margin", 0)
