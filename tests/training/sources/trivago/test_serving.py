import json

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import choicerank
from choicerank.service.experiments.live import changes
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.sources.registry import reader_for
from choicerank.service.scoring.sources.trivago.source import MAX_HISTORY
from choicerank.training.dataset.choices import load_choices
from choicerank.training.predict import predict, sets_for
from choicerank.training.sources.trivago.prepare import TABLE_FILE, prepare_folder
from choicerank.training.sources.trivago.simulate import LogSimulator
from choicerank.training.spec import load_spec
from tests.servers import serving
from tests.training.sources.trivago.logs import CLICKOUT

CONTEXT = ["timestamp", "step", "session_id", "city", "platform", "device", "current_filters"]


def trained(log, metadata, folder, models, **options):
    prepare_folder(log, metadata, folder, **options)
    choicerank.train(
        folder / "spec.toml", store=folder / "store", models=models, max_epochs=2, progress=False
    )
    return Release(folder / "store" / "trivago" / "1")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    simulator, folder = LogSimulator(3000, 100), tmp_path_factory.mktemp("simulated")
    log = pa.concat_tables(simulator.log()).to_pandas()
    return trained(log, simulator.metadata().to_pandas(), folder, ["mnl"]), log, folder


@pytest.fixture(scope="module")
def reader(simulated):
    return reader_for(simulated[0])


@pytest.fixture
def example(simulated):
    return json.loads((simulated[2] / "request.json").read_text())


def requests_of(log, start):
    """Each labelled clickout's id and request. The history is the user's rows as they stand."""
    rows = json.loads(log.to_json(orient="records"))
    for row in rows:
        if row["action_type"] == CLICKOUT and row["reference"] and row["timestamp"] >= start:
            offers = zip(row["impressions"].split("|"), row["prices"].split("|"), strict=True)
            request = {
                "context": {name: row[name] for name in CONTEXT},
                "alternatives": [{"id": id_, "price": float(price)} for id_, price in offers],
                "history": [
                    each
                    for each in rows
                    if each["user_id"] == row["user_id"]
                    and (each["timestamp"], each["step"]) < (row["timestamp"], row["step"])
                ],
            }
            yield "{user_id}/{session_id}/{timestamp}/{step}".format(**row), request


def test_training_predict_and_requests_get_the_same_matrix(simulated, reader):
    release, log, folder = simulated
    spec = load_spec(folder / "spec.toml")
    tables = load_choices(spec), sets_for(release, log, labelled=False)[0]
    encoded = [(list(each.set_ids), each.encode(release.schema)) for each in tables]
    requests = list(requests_of(log, spec.data.test_from))
    assert len(requests) == tables[0].held_out.sum() > 40
    for id_, request in requests:
        for ids, sets in encoded:
            expected = sets.matrices(np.array([ids.index(id_)]))[0]
            np.testing.assert_array_equal(reader.convert(request).matrix, expected)


def test_rank_agrees_with_predict_on_real_visits(shared_data, tmp_path):
    path = shared_data / "trivago_log_sessions.csv.gz"
    log = pd.read_csv(path)
    start = int(log[log.action_type == CLICKOUT].timestamp.median())
    release = trained(path, None, tmp_path, ["mnl", "pcmc"], test_from=start)
    requests = list(requests_of(log, start))
    assert len(requests) > 15
    changes.promote(Store(tmp_path / "store"), "trivago", "1", force=True)  # too few to be sure
    with serving(tmp_path / "store") as server:
        for model in "mnl", "pcmc":
            expected = predict(release, path, model).set_index(["set_id", "alternative_id"])
            for id_, request in requests:
                response = server.client.post("/rank", json=request, headers={"X-Model": model})
                assert response.status_code == 200, response.text
                found = {each["id"]: each["probability"] for each in response.json()["ranking"]}
                assert found == pytest.approx(expected.probability[id_].to_dict(), abs=1e-6)


def test_predict_takes_the_prepared_table_too(simulated):
    release, log, folder = simulated
    assert len(predict(release, folder / TABLE_FILE)) == len(predict(release, log))


def test_the_frozen_totals_are_hidden_from_the_training_period(simulated, reader, example):
    column = simulated[0].schema.columns()["times_shown"][0]
    assert reader.convert(example).matrix[:, column].all()
    example["context"]["timestamp"] -= 86_400
    assert not reader.convert(example).matrix[:, column].any()


def test_the_hotel_last_looked_at_gains(simulated, reader, example):
    score = simulated[0].model().score
    with_history = score(reader.convert(example).matrix).probabilities
    without = score(reader.convert(example | {"history": []}).matrix).probabilities
    assert with_history[2] > 1.5 * without[2]


def test_forms_of_one_request_agree(reader, example):
    expected = reader.convert(example).matrix
    later = example["history"][-1] | {"timestamp": example["context"]["timestamp"] + 1}
    as_text = [{key: str(value) for key, value in row.items()} for row in example["history"]]
    as_floats = [row | {"reference": float(row["reference"])} for row in example["history"][1:]]
    for history in as_text[::-1], [*example["history"], later], [as_text[0], *as_floats]:
        np.testing.assert_array_equal(
            reader.convert(example | {"history": history}).matrix, expected
        )
    stated = example | {"context": example["context"] | {"step": 4, "session_id": None}}
    np.testing.assert_array_equal(reader.convert(stated).matrix, expected)
    placed = [offer | {"position": at} for at, offer in enumerate(example["alternatives"])]
    backwards = reader.convert(example | {"alternatives": placed[::-1]}).matrix
    np.testing.assert_array_equal(backwards[::-1], expected)
    assert not reader.convert(example | {"alternatives": []}).ids


def test_extreme_requests_give_probabilities(simulated, reader, example):
    offers = [{"id": "new", "price": 0}, {"id": 7, "price": 1e9}]
    context = example["context"] | {"timestamp": 2**33 - 1, "city": "Atlantis"}
    history = example["history"][1:2] * MAX_HISTORY
    matrix = reader.convert({"context": context, "alternatives": offers, "history": history}).matrix
    assert simulated[0].model().score(matrix).probabilities.sum() == pytest.approx(1)


def test_what_is_logged_reads_back_and_names_no_user(reader, example):
    for row in example["context"], *example["history"]:
        row |= {"user_id": "ann", "email": "ann@example.com"}
    first = reader.convert(example)
    logged = msgspec.json.encode(first.known)
    assert b"ann" not in logged
    np.testing.assert_array_equal(reader.read(logged).matrix, first.matrix)


@pytest.mark.parametrize(
    "path, value, message",
    [
        (("context", "timestamp"), None, "context.timestamp"),
        (("context", "timestamp"), 1.8e12, "context.timestamp: .* seconds"),
        (("context", "history"), [], "context.history"),
        (("alternatives", 1, "price"), None, r"alternatives\[1\].price"),
        (("alternatives", 1, "price"), -1, r"alternatives\[1\].price: must be from 0"),
        (("alternatives", 0, "position"), 1, r"alternatives\[1\].position: missing"),
        (("history",), {}, "history: expected array"),
        (("history", 1, "action_type"), "booking", r"history\[1\].action_type: is 'booking'"),
        (("history", 1, "timestamp"), "noon", r"history\[1\].timestamp"),
        (("history", 1, "timestamp"), 10**30, r"history\[1\].timestamp"),
        (("history", 1, "step"), -1, r"history\[1\].step"),
        (("history", 1, "reference"), [1], r"history\[1\].reference"),
        (("history", 1), {"step": 1}, r"history\[1\].session_id: missing"),
    ],
)
def test_a_bad_field_is_named(reader, example, path, value, message):
    parent = example
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    with pytest.raises(InputError, match=message):
        reader.convert(example)


def test_a_wrong_history_is_refused(reader, example):
    row = example.pop("history")[1]
    with pytest.raises(LimitError, match="history: at most"):
        reader.convert(example | {"history": [row] * (MAX_HISTORY + 1)})
    with pytest.raises(InputError, match="'History' a misspelling"):
        reader.convert(example | {"History": [row]})
    with pytest.raises(InputError, match="user_id varies"):
        reader.convert(example | {"history": [row | {"user_id": user} for user in "ab"]})
    uneven = row | {"action_type": CLICKOUT, "impressions": "1|2", "prices": "9"}
    with pytest.raises(InputError, match=r"history\[0\]: there are 2 impressions but 1 prices"):
        reader.convert(example | {"history": [uneven]})


def test_a_spec_may_add_a_column_of_the_users_own(simulated, example, tmp_path):
    folder = simulated[2]
    table, spec = pd.read_parquet(folder / TABLE_FILE), load_spec(folder / "spec.toml")
    table["promoted"] = (table[spec.data.choice] == 1) ^ (np.arange(len(table)) % 3 == 0)
    keys = msgspec.to_builtins(spec)
    keys["alternatives"]["numeric"].append("promoted")
    choicerank.train(keys, data=table, store=tmp_path, models=["mnl"], progress=False)
    ranker = choicerank.load("trivago", store=tmp_path)

    def share(promoted):
        first, *rest = (each | {"promoted": 0} for each in example["alternatives"])
        ranked = ranker.rank(**example | {"alternatives": [first | {"promoted": promoted}, *rest]})
        return next(each.probability for each in ranked if each.id == first["id"])

    assert share(1) > share(0)
