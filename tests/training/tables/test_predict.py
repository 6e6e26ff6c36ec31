import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import choicerank
from choicerank.cli import app
from choicerank.service.experiments.live.state import open_live
from choicerank.service.scoring.decisions.ranking import Arranger
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.dataset.choices import load_choices
from choicerank.training.predict import predict
from choicerank.training.spec import load_spec
from tests.training.tables.tables import searches, spec_keys

# Sets of one to six alternatives, their rows scattered, with no choice and no position.
NEW = searches(30, 6, seed=1).sample(frac=0.6, random_state=0).drop(columns="booked")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    frame = searches(200).assign(position=[1, 2, 3, 4] * 200)
    choicerank.train(spec_keys(position="position"), data=frame, store=folder, models=["mnl"])
    return folder


@pytest.fixture(scope="module")
def release(store):
    return open_live(Store(store), "hotels")[0]


def test_each_set_is_ranked_as_a_request_would_be(release):
    result, reader = predict(release, NEW), RequestReader(release.schema)
    assert result.set_id.unique().tolist() == NEW.search_id.unique().tolist()
    for set_id, rows in NEW.groupby("search_id"):
        offers = json.loads(rows.rename(columns={"offer": "id"}).to_json(orient="records"))
        request = reader.convert({"context": offers[0], "alternatives": offers})
        expected = Arranger(None).page(release.model().score(request.matrix)).ranking(request.ids)
        found = result[result.set_id == set_id].sort_values("rank")
        assert found.alternative_id.tolist() == [each.id for each in expected]
        np.testing.assert_allclose(found.probability, [e.probability for e in expected], atol=1e-6)


def test_ties_keep_the_listed_order(release):
    twins = NEW.iloc[[0] * 30].assign(offer=[f"H{99 - at}" for at in range(30)])
    assert predict(release, twins)["rank"].tolist() == list(range(1, 31))


def test_an_optional_column_may_be_absent(release):
    result = predict(release, NEW.drop(columns="review"))
    assert result.equals(predict(release, NEW.assign(review=None)))
    assert "no column review" in result.attrs["notes"][0]


@pytest.mark.parametrize("name", ["price", "chain", "check_in"])
def test_a_required_feature_may_not(release, name):
    with pytest.raises(InputError, match=f"{name} is empty, but this task requires it"):
        predict(release, NEW.assign(**{name: NEW[name].mask(NEW.search_id == "007")}))
    with pytest.raises(InputError, match=f"no column '{name}'"):
        predict(release, NEW.drop(columns=name))


def test_the_command(store, release, tmp_path):
    def run(output):
        arguments = ["hotels", tmp_path / "new.csv", "--output", output, "--store", store]
        return CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)

    NEW.replace({"offer": {"H1": "=1+1"}}).to_csv(tmp_path / "new.csv", index=False)
    assert "108 rows" in run(tmp_path / "out.csv").output
    written = pd.read_csv(tmp_path / "out.csv", dtype={"set_id": str})
    expected = predict(release, NEW).replace({"alternative_id": {"H1": "'=1+1"}})
    pd.testing.assert_frame_equal(written, expected.reset_index(drop=True), check_dtype=False)
    with pytest.raises(InputError, match="is the input file"):
        run(tmp_path / "new.csv")


def test_a_result_lines_up_with_its_dataframe(release):
    result = predict(release, NEW)
    assert NEW.assign(found=result.alternative_id).found.equals(NEW.offer)


def test_datetimes_of_several_zones_are_read_by_their_own_clocks(release):
    naive = pd.to_datetime(NEW.check_in)
    zones = ["UTC", "Asia/Tokyo"]
    zoned = [
        day.tz_localize(zones[int(at) % 2]) for day, at in zip(naive, NEW.search_id, strict=True)
    ]
    found = load_choices(load_spec(spec_keys()), NEW.assign(check_in=zoned), labelled=False)
    expected = load_choices(load_spec(spec_keys()), NEW, labelled=False)
    assert found.encode(release.schema).matrix(np.arange(30)) == pytest.approx(
        expected.encode(release.schema).matrix(np.arange(30)), nan_ok=True
    )


def test_unseen_levels_are_counted(release):
    rows = searches(10, 4)
    assert predict(release, rows).attrs["notes"] == []
    rows.loc[:4, "chain"], rows.loc[5, "chain"] = "Novotel", "Hilton"
    rows["extras"] = ["wifi|sauna", "wifi"] * 20
    chains, extras = predict(release, rows).attrs["notes"]
    assert chains.startswith("6 of 40 values of chain are unseen")
    assert chains.endswith("such as 'novotel', 'hilton'.")
    assert extras.startswith("20 of 60 values of extras are unseen")


@pytest.fixture
def ambiguous(tmp_path):
    """A clean table, its file in which every guess is in doubt, and the options that settle it."""
    clean = searches(10).assign(
        price=np.arange(1001, 1041), review=None, position=[1, 2, 3, 4] * 10
    )
    days = pd.to_datetime(clean.check_in).dt.strftime("%d/%m/%Y")
    saved = clean.assign(price=[f"1.{price % 1000:03d}" for price in clean.price], check_in=days)
    saved.to_csv(tmp_path / "a.csv", sep=";", encoding="cp1252", index=False)
    options = {"encoding": "cp1252", "separator": ";", "decimal": ",", "date_format": "%d/%m/%Y"}
    return clean, tmp_path / "a.csv", options


def test_the_python_api_takes_a_dialect(store, ambiguous):
    clean, path, options = ambiguous
    ranker = choicerank.load("hotels", store=store)
    assert ranker.predict(path, **options).equals(ranker.predict(clean))
    assert ranker.evaluate(path, **options) == ranker.evaluate(clean)
    for key in "encoding", "decimal", "date_format":
        with pytest.raises(InputError, match=f"--{key.replace('_', '-')}"):
            ranker.predict(path, **options | {key: None})
    with pytest.raises(InputError, match="did you mean 'separator'"):
        ranker.predict(path, seperator=";")


def test_the_commands_take_a_dialect(store, ambiguous, tmp_path):
    clean, path, options = ambiguous
    ranker = choicerank.load("hotels", store=store)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]

    def run(command, *more):
        arguments = [command, "hotels", path, "--store", store, *flags, *more]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    run("predict", "--output", tmp_path / "out.pq")
    assert pd.read_parquet(tmp_path / "out.pq").equals(ranker.predict(clean))
    assert json.loads(run("evaluate", "--json").stdout)["metrics"] == ranker.evaluate(clean)


def test_the_result_is_not_written_into_its_input_folder(store, tmp_path):
    NEW.to_parquet(tmp_path / "part-0.parquet")
    arguments = ["predict", "hotels", tmp_path, "--output", tmp_path / "out.pq", "--store", store]
    with pytest.raises(InputError, match="inside the input folder"):
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
