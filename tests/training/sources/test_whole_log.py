"""Nested offers, matches, histories and item records: the same in training and in serving."""

import copy
import json
import shutil
import sqlite3
import tomllib
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import choicerank
from choicerank.service.experiments.events.database import Database
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.sources.registry import derive
from choicerank.training.spec import load_spec
from tests.servers import eventually, serving
from tests.service.api.known import shares
from tests.service.experiments.helpers import cli
from tests.shop import request_of

pytestmark = pytest.mark.filterwarnings("ignore:alternatives")


def history_of(shop, record):
    return shop.histories(before=record["searched_at"])[record["customer"]]


@pytest.fixture(scope="module")
def ranker(shop):
    return choicerank.load("stays", store=shop.store)


@pytest.fixture(scope="module")
def predicted(shop, ranker):
    table = ranker.predict(shop.log, outcomes=shop.events)
    return lambda record: dict(
        table[table.set_id == record["search_id"]][["alternative_id", "probability"]].to_numpy()
    )


def test_init_drafts_the_raw_log(shop):
    keys = tomllib.loads(shop.spec.read_text())
    roles = {"offers": "offers", "user": "customer", "time": "searched_at", "position": "position"}
    assert roles.items() <= keys["data"].items()
    assert (keys["outcomes"]["alternative_id"], keys["outcomes"]["event"]) == ("hotel_id", "type")
    own = keys["alternatives"]
    assert (own["price"], own["items"]) == ("price.amount", ["hotel_id"])
    assert own["computed"] == {"rooms_count": "length(rooms)"}


def test_parquet_gives_what_json_lines_do(shop, tmp_path):
    pd.DataFrame(shop.records).to_parquet(tmp_path / "log.parquet")
    spec = load_spec(shop.spec)
    assert (
        load_choices(spec, tmp_path / "log.parquet").fingerprint == load_choices(spec).fingerprint
    )


def test_outcomes_that_match_nothing_are_counted_and_order_is_no_matter(shop):
    spec, events = load_spec(shop.spec), pd.read_csv(shop.events)
    strays = pd.DataFrame({"search_id": [10**6, 1], "hotel_id": "H0", "type": "Booking"})
    found = load_choices(
        spec, outcomes=pd.concat([events[::-1], events[:50], strays], ignore_index=True)
    )
    assert found.fingerprint == load_choices(spec).fingerprint
    assert found.counts.sum() == len(shop.bookings)
    assert sum(note.startswith("1 of ") and "match no" in note for note in found.notes) == 2


def test_changing_a_later_outcome_changes_no_earlier_rows_features(shop):
    spec, events = load_spec(shop.spec), pd.read_csv(shop.events)

    def features(outcomes):
        choices = load_choices(spec, outcomes=outcomes)
        every = np.arange(len(choices))
        return derive(choices.encode(choices.fit_schema(every)), every).data.matrix(every)

    before, after = (
        features(events),
        features(events[(events.search_id < 3000) | (events.index % 2 == 0)]),
    )
    np.testing.assert_array_equal(before[: 3000 * 10], after[: 3000 * 10])
    assert not np.array_equal(before[3000 * 10 :], after[3000 * 10 :], equal_nan=True)


def test_rank_with_a_history_equals_predict(shop, predicted):
    with serving(shop.store) as server:
        lengths = []
        for record in shop.records[-12:]:
            history = history_of(shop, record)[::-1]
            answer = server.client.post("/rank", json=request_of(record, history=history))
            assert shares(answer) == pytest.approx(predicted(record), abs=1e-6)
            lengths.append(len(history))
    assert max(lengths) >= 3


def test_the_past_and_a_loyalty_card_count(shop, ranker):
    request = request_of(shop.records[-1])
    offers, context = request["alternatives"], request["context"] | {"loyalty": "no card"}
    first = offers[0]["hotel"]

    def share(context, **more):
        ranking = choicerank.load("stays", "mnl", store=shop.store).rank(offers, context, **more)
        return sum(each.probability for each in ranking if each.id == offers[0]["hotel_id"])

    assert share(context | {"loyalty": first["chain"]}) > 1.3 * share(context)
    assert share(context, history=[{"hotel": {"style": first["style"]}}] * 5) > 1.1 * share(context)
    effects = ranker.explain(offers, context | {"loyalty": first["chain"]}, history=offers[:1])
    named = {each["name"] for each in effects["explanations"][0]["features"]}
    assert {"hotel_id: booking lift", "hotel_id: same as last time"} <= named


def test_the_service_remembers_imports_and_forgets(shop, predicted, target, tmp_path):
    record = max(shop.records[-40:], key=lambda each: len(history_of(shop, each)))
    past = shop.records[: record["search_id"] - 1]
    for name in "events.csv", "stays.toml":
        shutil.copy(shop.spec.parent / name, tmp_path)
    (tmp_path / "searches.jsonl").write_text("\n".join(map(json.dumps, past)))
    (spec := tmp_path / "stays.toml").write_text(
        spec.read_text().replace(str(shop.log), "searches.jsonl")
    )
    user, body = {"X-User-Id": record["customer"]}, request_of(record)

    with (
        serving(shop.store, "--events", target) as one,
        serving(shop.store, "--events", target) as other,
    ):

        def becomes(expected):
            eventually(
                lambda: (
                    shares(other.client.post("/rank", json=body, headers=user))
                    == pytest.approx(expected, abs=1e-6)
                ),
                seconds=10,
            )

        stranger = shares(one.client.post("/rank", json=body))
        assert "remembers 0 more" not in cli("users", "import", spec, "--events", target)
        assert "remembers 0 more" in cli("users", "import", spec, "--events", target)
        becomes(predicted(record))
        assert predicted(record) != pytest.approx(stranger, abs=1e-3)
        asked = {"json": body, "headers": user}
        explained = other.client.post("/explain/stays", **asked).json()
        compared = other.client.post("/compare/stays", **asked).json()["results"]
        for answer in explained, *(r for r in compared if r["model"] == explained["model"]):
            found = {each["id"]: each["probability"] for each in answer["ranking"]}
            assert found == pytest.approx(predicted(record), abs=1e-6)

        offer, answer = (
            record["offers"][3],
            one.client.post("/rank", json=body, headers=user).json(),
        )
        booking = {"request_id": answer["request_id"], "chosen_id": offer["hotel_id"]}
        other.client.post("/feedback", json=booking).raise_for_status()
        history = [*history_of(shop, record), offer | {"time": "2099-01-01T00:00:00"}]
        becomes(shares(one.client.post("/rank", json=body | {"history": history})))
        one.client.post("/feedback", json=booking | {"event": "cancel"}).raise_for_status()
        becomes(predicted(record))

        eventually(
            lambda: (
                not (written := other.metric("choicerank_events_total"))
                - other.metric("choicerank_requests_total")
                and written
            )
        )
        assert "Erased 0 searches" not in cli(
            "users", "forget", record["customer"], "--events", target
        )
        with closing(Database.existing(target)) as database:
            assert {ranking.ticket.user for ranking, _ in database.requests("stays")} == {bytes(8)}
            assert not list(database.bookings())
        becomes(stranger)


def test_with_the_database_away_a_user_is_a_stranger_and_counted(shop, tmp_path):
    events, body = tmp_path / "events.db", request_of(shop.records[-1])
    user = {"X-User-Id": max(shop.bookings, key=lambda each: each[0]["search_id"])[0]["customer"]}
    cli("users", "import", shop.spec, "--events", events)
    assert user["X-User-Id"].encode() not in events.read_bytes()
    with serving(shop.store, "--events", events) as server:
        stranger = shares(server.client.post("/rank", json=body))
        eventually(lambda: shares(server.client.post("/rank", json=body, headers=user)) != stranger)
        with closing(sqlite3.connect(events)) as connection:
            connection.execute("ALTER TABLE choicerank_memory RENAME TO away")
        eventually(lambda: shares(server.client.post("/rank", json=body, headers=user)) == stranger)
        assert server.metric("choicerank_histories_total", outcome="unavailable") > 0


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (
            lambda body: body["alternatives"][2]["price"].pop("amount"),
            "alternatives[2].price.amount",
        ),
        (lambda body: body["alternatives"][2].update(price=99), "alternatives[2].price"),
        (
            lambda body: body["alternatives"][1]["hotel"].update(stars="many"),
            "alternatives[1].hotel.stars",
        ),
        (lambda body: body["alternatives"][4].update(rooms=3), "alternatives[4].rooms_count"),
        (lambda body: body["alternatives"][4].pop("rooms"), "alternatives[4].rooms_count"),
        (
            lambda body: body.update(history=[{"price": {"amount": "low"}}]),
            "history[0].price.amount",
        ),
        (lambda body: body.update(history=[{"time": 3}, {}]), "history[1].time"),
        (lambda body: body.update(history=[{}] * 201), "history"),
    ],
)
def test_a_wrong_nested_request_names_the_place(shop, ranker, change, field):
    change(body := copy.deepcopy(request_of(shop.records[0])))
    with pytest.raises(InputError) as refusal:
        ranker.rank(**body)
    assert (type(refusal.value), refusal.value.field) == (InputError, field)


def test_a_cheaper_offer_is_never_less_likely_whatever_is_derived_from_its_price(shop, ranker):
    body = copy.deepcopy(request_of(shop.records[-1], history=shop.records[0]["offers"]))
    offer, found = body["alternatives"][0], []
    for offer["price"]["amount"] in np.geomspace(20, 3000, 60).tolist():
        found += [each.probability for each in ranker.rank(**body) if each.id == offer["hotel_id"]]
    assert (np.diff(found) <= 1e-7).all()
