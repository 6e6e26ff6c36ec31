import json
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import choicerank
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.log import EventLog
from choicerank.service.experiments.events.records import Feedback
from choicerank.service.experiments.live.state import open_live
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.sources.registry import reader_for
from choicerank.training.dataset.choices import load_choices
from choicerank.training.sources.trivago.prepare import prepare_folder
from choicerank.training.sources.trivago.simulate import LogSimulator
from choicerank.training.spec import load_spec
from tests.servers import serving
from tests.service.api.known import publish
from tests.service.api.known import request as priced
from tests.service.experiments.helpers import cli
from tests.training.sources.trivago.test_serving import requests_of

UNPLACED = {"placement": None, "seconds": 0.001}
OFFERS = [
    {"id": "007", "price": 100, "airline": "NA", "perks": "wifi|bag"},
    {"id": "=1+1", "price": 80.5, "airline": "=cmd()", "perks": ["wifi"], "legroom": True},
    {"id": 7, "price": 120, "airline": 3, "legroom": 30},
    {"id": "last", "price": 300},
]


@pytest.fixture
def store(tmp_path, monkeypatch):
    publish(tmp_path / "store")
    monkeypatch.setenv("CHOICERANK_STORE", str(tmp_path / "store"))


def search(log, user=b"ann", top_k=None, task="trip"):
    """Its ranking is =1+1, 007, 7, last."""
    request = {"context": {"origin": "NCE", "departs": "2027-03-14"}, "alternatives": OFFERS}
    ids, probabilities = [offer["id"] for offer in OFFERS], np.array([0.3, 0.4, 0.2, 0.1])
    body = json.dumps(request).encode()
    return log.record(
        (task, "mnl", 1), body, ids, probabilities, user_id=user, top_k=top_k, **UNPLACED
    )


def test_only_shown_offers_of_booked_searches_are_exported(store, target, tmp_path):
    with closing(EventLog(target)) as log:
        log.feedback(Feedback(search(log, top_k=3), "007"))
        log.feedback(Feedback(search(log, None), 7, shown_ids=["last", "7", "an advert"]))
        twice = search(log, top_k=3)
        log.feedback(Feedback(twice, "=1+1"))
        log.feedback(Feedback(twice, 7))
        log.feedback(Feedback(search(log, top_k=2), "last"))
        log.feedback(Feedback(search(log, task="other"), "last"))
        search(log)
    said = cli("events", "export", "trip", "--events", target, "--output", tmp_path / "out")
    assert "Wrote 3 booked searches" in said
    assert "never shown: 1" in said

    table = pd.read_json(tmp_path / "out" / "searches.jsonl.gz", lines=True, dtype=False)
    assert table[["search", "offer", "shown_at_rank", "booked"]].to_numpy().tolist() == [
        *([1, "=1+1", 1, 0], [1, "007", 2, 1], [1, "7", 3, 0]),
        *([2, "last", 1, 0], [2, "7", 2, 1]),
        *([3, "=1+1", 1, 1], [3, "007", 2, 0], [3, "7", 3, 1]),
    ]
    assert table.user.nunique() == 2

    spec = load_spec(tmp_path / "out" / "spec.toml")
    choices = load_choices(spec)
    assert spec.data.position == "shown_at_rank"
    assert list(choices.alternative_ids[:3]) == ["=1+1", "007", "7"]
    assert len(choices) == 3


def test_clicks_cancellations_and_unbooked_searches_whose_window_has_closed(
    store, target, tmp_path, monkeypatch
):
    with closing(EventLog(target)) as log:
        now = time.time()
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now - 8 * 86400)
            kept, clicked, undone, undone_ahead = (search(log, top_k=2) for _ in range(4))
        search(log)
        log.feedback(Feedback(undone_ahead, "007", event="cancel"))
        for request_id in kept, undone, undone_ahead:
            log.feedback(Feedback(request_id, "007"))
        log.feedback(Feedback(undone, "007", event="cancel"))
        log.feedback(Feedback(clicked, "=1+1", event="click"))
    said = cli("events", "export", "trip", "--events", target, "--output", tmp_path / "out")
    assert "Wrote 1 booked searches and 3 others" in said
    assert "window is still open: 1" in said
    table = pd.read_json(tmp_path / "out" / "searches.jsonl.gz", lines=True)
    assert table.booked.tolist() == [0, 1, 0, 0, 0, 0, 0, 0]
    assert table.clicked.tolist() == [0, 0, 1, 0, 0, 0, 0, 0]
    assert load_spec(tmp_path / "out" / "spec.toml").data.clicks == "clicked"


ODD_TEXTS = ["", " ", "h0", "h0 ", "\th0", "h0\u00a0", '""', '"h0 "', "\0", "\x1f", "a\u2028b\r\n"]
ODD_TEXTS += ["\ufeff", "NA", "null", "nan", "inf", "1e999", "7.0", "007", "\x85", "é" * 5000]
ODD_VALUES = {
    "id": [*ODD_TEXTS, 7, -(2**63), 10**40],
    "price": [0, -1, 1e29, -1e29, 1.7e308, -1.7e308, 5e-324, 10**40, True],
    "legroom": [None, False, 3e38, 1e200],
    "airline": [*ODD_TEXTS, None, True, 1.7e308, 10**40],
    "perks": [*ODD_TEXTS, None, [], ODD_TEXTS, [10**40], "|"],
    "origin": [*ODD_TEXTS, False, 4.5],
    "departs": ["0001-01-01", "9999-12-31T23:59:59-23:00", " 20270314 ", "2027-W10-1", None],
}


def test_whatever_the_server_accepts_exports_and_trains(store, tmp_path):
    random, events, root = np.random.default_rng(0), tmp_path / "events.db", tmp_path / "store"

    def usual(size=4):
        prices = random.uniform(50, 900, size).tolist()
        return priced(*prices, context={"origin": "NCE", "departs": "2027-03-14"})

    odd = [usual(1), usual(2001), usual(len(ODD_VALUES["id"]))]
    for offer, id_ in zip(odd[-1]["alternatives"], ODD_VALUES["id"], strict=True):
        offer["id"] = id_
    for field, values in ODD_VALUES.items():
        for value in values:
            odd.append(body := usual())
            part = body["context"] if field in body["context"] else body["alternatives"][0]
            part[field] = value
    bodies = odd + [usual() for _ in range(300)]
    with serving(root, "--events", events, "--max-alternatives", 3000) as server:
        for at in random.permutation(len(bodies)):
            # Callers without a user's id often send one word for them all.
            user = {"X-User-Id": "anonymous" if at % 2 else str(at % 40)}
            answer = server.client.post("/rank", json=bodies[at], headers=user).raise_for_status()
            ranking = answer.json()["ranking"]
            chosen = ranking[min(random.geometric(0.6), len(ranking)) - 1]["id"]
            booking = {"request_id": answer.json()["request_id"], "chosen_id": chosen}
            server.client.post("/feedback", json=booking).raise_for_status()

    said = cli("events", "export", "trip", "--events", events, "--output", tmp_path / "out")
    assert f"Wrote {len(bodies) - 1} booked" in said
    assert "over 2,000 offers: 1" in said
    models = ["mnl", "gbdt", "pcmc"]
    result = choicerank.train(tmp_path / "out/spec.toml", store=root, models=models, max_epochs=2)
    assert np.isfinite([result.metrics[model]["nll"] for model in models]).all()


def test_a_field_that_another_release_read_differently_is_a_gap(store, tmp_path):
    offers = [{"id": "a", "price": 10**400, "origin": "x"}, {"id": "b", "price": "low"}]
    body = json.dumps({"context": {"departs": "spring"}, "alternatives": offers}).encode()
    with closing(EventLog(str(tmp_path / "events.db"))) as log:
        request_id = log.record(
            ("trip", "mnl", 2), body, "ab", np.ones(2), user_id=None, **UNPLACED
        )
        log.feedback(Feedback(request_id, "a"))
    cli(
        "events", "export", "trip", "--events", tmp_path / "events.db", "--output", tmp_path / "out"
    )
    table = pd.read_json(tmp_path / "out" / "searches.jsonl.gz", lines=True)
    assert table[["price", "origin", "departs"]].isna().all(axis=None)
    assert len(load_choices(load_spec(tmp_path / "out" / "spec.toml"))) == 1


def test_nothing_is_overwritten_and_an_empty_export_is_an_error(store, tmp_path):
    events = tmp_path / "events.db"
    with closing(EventLog(str(events))) as log:
        search(log)
    with pytest.raises(InputError, match="no booked search"):
        cli("events", "export", "trip", "--events", events, "--output", tmp_path / "out")
    with pytest.raises(InputError, match="not empty"):
        cli("events", "export", "trip", "--events", events, "--output", tmp_path)


def test_a_task_with_history_is_logged_without_user_ids_and_trains_again(tmp_path):
    simulator, store, events = LogSimulator(3000, 100), tmp_path / "store", tmp_path / "events.db"
    actions = pa.concat_tables(simulator.log()).to_pandas()
    prepare_folder(actions, simulator.metadata().to_pandas(), tmp_path)
    choicerank.train(tmp_path / "spec.toml", store=store, models=["mnl"])
    release, _ = open_live(Store(store), "trivago")
    requests = [request for _, request in islice(requests_of(actions, 0), 60)]
    assert any(request["history"] for request in requests)

    with serving(store, "--events", events) as server:
        for number, request in enumerate(requests):
            request["context"] |= {"email": "ann@example.com"}
            answer = server.client.post("/rank", json=request).raise_for_status().json()
            chosen = request["alternatives"][number % 2]["id"]
            feedback = {"request_id": answer["request_id"], "chosen_id": chosen}
            shown = {"shown_ids": [offer["id"] for offer in request["alternatives"]]}
            server.client.post("/feedback", json=feedback | shown).raise_for_status()
    with closing(Database.existing(str(events))) as database:
        stored = b"".join(body for _, body in database.requests("trivago")).decode()
    assert not [each for each in ("ann@example.com", *actions.user_id) if f'"{each}"' in stored]

    output = tmp_path / "out"
    cli("events", "export", "trivago", "--events", events, "--output", output, "--store", store)
    exported = load_choices(load_spec(output / "spec.toml")).encode(release.schema)
    read = reader_for(release).read
    served = np.concatenate([read(json.dumps(request).encode()).matrix for request in requests])
    matrices = [exported.matrices(np.array([at]))[0] for at in range(len(exported))]
    np.testing.assert_allclose(np.concatenate(matrices), served)
    retrained = choicerank.train(output / "spec.toml", store=store, models=["mnl"])
    assert "trivago serves mnl@2" in cli("promote", "trivago", retrained.version, "--store", store)
    ranker = choicerank.load("trivago", store=store)
    assert len(ranker.predict(output / "searches.jsonl.gz")) == len(served)
    assert ranker.evaluate(output / "searches.jsonl.gz")["mnl"]["nll"] > 0
