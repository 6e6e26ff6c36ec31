import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
import torch

import choicerank
from choicerank.service.api.registry.startup import check_store
from choicerank.service.experiments.live import changes
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.requests.example import example_request
from choicerank.training.export import graphs as export
from choicerank.training.fit import tuning
from choicerank.training.fit.model import Fitter
from choicerank.training.simulate import simulate

TABLE, SPEC = simulate("itinerary", 300, alternatives=6)


def train(store, data=TABLE, spec=SPEC, **options):
    return choicerank.train(spec, data=data, store=store, **{"models": ["mnl"]} | options)


def written(folder, table=TABLE, spec=SPEC):
    table.to_csv(folder / "searches.csv", index=False)
    (folder / "spec.toml").write_text(
        tomli_w.dumps(spec | {"data": spec["data"] | {"path": "searches.csv"}})
    )
    return folder / "spec.toml"


def command(*arguments, launcher=(), **options):
    line = [sys.executable, *launcher, "-m", "choicerank", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


def files_in(store):
    return {path: path.read_bytes() for path in Path(store).rglob("*") if path.is_file()}


def test_the_same_seed_gives_the_same_models(tmp_path):
    options = {"models": ["mnl", "pcmc", "gbdt", "blend"], "max_epochs": 3}
    first, again, other = (train(tmp_path, seed=seed, **options) for seed in (1, 1, 2))
    assert (first.metrics, first.default_model) == (again.metrics, again.default_model)
    assert first.metrics != other.metrics
    assert [first.version, again.version, other.version] == [1, 2, 3]
    assert choicerank.load("itinerary", store=tmp_path).version == 1


def test_test_sets_influence_nothing(tmp_path):
    spec = SPEC | {"data": {**SPEC["data"], "time": "search", "test_from": 241}}
    del spec["data"]["group"]
    changed, late = TABLE.copy(), TABLE.search > 240
    changed.loc[late, ["price", "airline"]] = [12345.0, "Unheard"]
    options = {"spec": spec, "models": ["mnl", "dcm", "gbdt", "blend"], "max_epochs": 3}
    first, second = (
        Release(train(tmp_path, table, **options).folder).manifest for table in (TABLE, changed)
    )
    assert first.models["mnl"].metrics != second.models["mnl"].metrics
    assert first.price_limits == second.price_limits
    assert first.checksums | {"report.html": ""} == second.checksums | {"report.html": ""}
    assert (first.schema, first.default_model) == (second.schema, second.default_model)
    assert first.models["blend"].members == second.models["blend"].members


def test_the_default_model_keeps_to_the_latency_budget(tmp_path):
    table, spec = simulate("itinerary", 2500, alternatives=5)
    options = {"spec": spec, "models": ["mnl", "transformer"], "max_epochs": 12}
    generous, tight = (
        train(tmp_path, table, latency_budget=each, **options) for each in (10, 0.95)
    )
    assert (generous.default_model, tight.default_model) == ("transformer", "mnl")


def test_a_release_of_shuffled_bookings_goes_live_only_by_force(tmp_path):
    noise = pd.Series(np.random.default_rng(0).random(len(TABLE)))
    shuffled = TABLE.assign(booked=noise == noise.groupby(TABLE.search).transform("max"))
    assert "not clearly better than a uniform guess" in train(tmp_path, shuffled).notes[-1]
    store = Store(tmp_path)
    with pytest.raises(choicerank.ReleaseError, match="promote itinerary 1 --force"):
        check_store(store)
    train(tmp_path), train(tmp_path, shuffled)
    changes.promote(store, "itinerary", "2")
    check_store(store)
    with pytest.raises(choicerank.InputError, match=r"mnl@3 is not clearly better .* --force"):
        changes.promote(store, "itinerary")
    with pytest.raises(choicerank.InputError, match="mnl@3 is not clearly better"):
        changes.start(store, "itinerary", "trial", {"mnl": 1, "mnl@3": 1})
    assert changes.promote(store, "itinerary", force=True).default.version == 3


def test_the_logit_stays_the_default_where_there_is_nothing_more_to_learn(tmp_path):
    noise = np.random.default_rng(0).gumbel(size=len(TABLE))
    utility = noise - 2 * np.log(TABLE.price)
    table = TABLE.assign(booked=utility == utility.groupby(TABLE.search).transform("max"))
    result = train(tmp_path, table, models=["mnl", "dcm", "gbdt", "blend"], max_epochs=5)
    assert result.default_model == "mnl"


def test_position_bias_is_learned_and_left_out(tmp_path):
    table, spec = simulate("itinerary", 4000, alternatives=8, position_bias=1.0)
    unseen, _ = simulate("itinerary", 500, seed=1, alternatives=8, position_bias=1.0)
    blind = spec | {"data": {key: name for key, name in spec["data"].items() if key != "position"}}
    models = ["mnl", "dcm", "gbdt", "blend", "distilled"]
    aware, _ = (train(tmp_path, table, each, models=models, max_epochs=8) for each in (spec, blind))

    def divergence(model):
        found = choicerank.load("itinerary", model, store=tmp_path).predict(unseen).probability
        return (unseen.true_probability * np.log(unseen.true_probability / found)).sum() / 500

    for name in models:
        assert divergence(f"{name}@1") < 0.7 * divergence(f"{name}@2")
    pull = Release(aware.folder).manifest.models["blend"].position_pull
    np.testing.assert_allclose(pull, -np.log(np.arange(1, 9)), rtol=0.2)
    shown = choicerank.load("itinerary", store=tmp_path).evaluate(unseen)["blend"]["nll"]
    served = choicerank.load("itinerary", "blend", store=tmp_path).predict(unseen).probability
    assert shown < -np.log(served[unseen.booked == 1]).mean() - 0.03


def test_published_mnl_reproduces_the_exact_values_for_arc(shared_data, tmp_path, monkeypatch):
    reports = []
    monkeypatch.setattr(
        "choicerank.training.report.gathering.render_report",
        lambda _, found: reports.append(found) or "",
    )
    spec = Path(__file__).parents[2] / "examples/datasets/arc.toml"
    train(tmp_path, None, spec, preset="published", test_share=0)
    logit = reports[0].logit
    errors = np.sqrt(np.diag(logit.covariance))
    found = {
        name: (value, error)
        for (name, value), error in zip(logit.coefficients, errors, strict=True)
    }
    assert found["fare_hy"] == pytest.approx((-0.00117501, 0.0000282895), rel=1e-3)
    assert found["elapsed_time"] == pytest.approx((-0.00608684, 0.000111420), rel=1e-3)
    assert found["nb_cnxs"] == pytest.approx((-2.94718, 0.0254458), rel=1e-3)
    assert logit.log_likelihood == pytest.approx(-777_770.07, abs=0.1)
    table = pd.read_csv(shared_data / "arc.csv.gz")
    exported = choicerank.load("arc", store=tmp_path).evaluate(table)["mnl"]["nll"]
    assert -exported * table.choice.sum() == pytest.approx(-777_770.07, abs=0.1)


@pytest.mark.parametrize("preset", ["default", "published"])
def test_constant_and_collinear_columns_are_named(tmp_path, preset):
    table = TABLE.assign(hours=TABLE.duration / 60, fee=5)
    numeric = [*SPEC["alternatives"]["numeric"], "hours", "fee"]
    result = train(
        tmp_path,
        table,
        SPEC | {"alternatives": SPEC["alternatives"] | {"numeric": numeric}},
        preset=preset,
    )
    assert "Constant within every set: 'fee'." in result.notes
    assert "Collinear with other columns: 'hours'." in result.notes
    assert result.metrics["mnl"]["nll"] < result.metrics["uniform"]["nll"]


@pytest.mark.parametrize(
    "alternatives",
    [{"categorical": ["airline"]}, {"numeric": ["price"], "monotone": {"price": "decreasing"}}],
)
def test_one_kind_of_feature_is_enough(tmp_path, alternatives):
    spec = SPEC | {"alternatives": alternatives, "context": {}}
    result = train(tmp_path, spec=spec, models=["mnl", "hnet", "gbdt", "blend"], max_epochs=1)
    assert result.metrics["blend"]["nll"] < result.metrics["uniform"]["nll"]


def test_an_example_that_would_be_refused_is_named_and_replaced(tmp_path):
    result = train(tmp_path, spec=SPEC | {"example": {"alternatives": [{"id": "A"}]}})
    assert any("example is not a valid request" in note for note in result.notes)
    example = example_request(Release(result.folder))
    assert choicerank.load("itinerary", store=tmp_path).rank(**example)


def test_an_export_that_differs_is_not_published(tmp_path, monkeypatch):
    train(tmp_path)
    before, real = files_in(tmp_path), export.traced

    def scaled(owner, stage, runtime):
        return real(
            owner, stage._replace(function=lambda *x: [1.01 * stage.function(*x)[0]]), runtime
        )

    monkeypatch.setattr(export, "traced", scaled)
    with pytest.raises(choicerank.ReleaseError, match=r"export of mnl .* nothing was published"):
        train(tmp_path)
    assert files_in(tmp_path) == before


def test_an_interrupted_search_resumes_and_ends_with_a_fit_on_all_development_sets(
    tmp_path, monkeypatch
):
    trials, refits, real, refit = [], [], tuning._run, Fitter.refit

    def interrupted_once(study, trial, *rest):
        trials.append(trial.params)
        if len(trials) == 3:
            raise KeyboardInterrupt
        real(study, trial, *rest)

    monkeypatch.setattr(tuning, "_run", interrupted_once)
    monkeypatch.setattr(Fitter, "refit", lambda *given: refits.append(given[1]) or refit(*given))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, models=["dcm"], tune=4, max_epochs=3)
    assert not Store(tmp_path).tasks()
    result = train(tmp_path, models=["dcm"], tune=4, max_epochs=3)
    assert len(trials) == 5
    assert trials[3] == trials[2] != trials[1]
    assert refits == ["dcm"]
    settings = Release(result.folder).manifest.models["dcm"].settings
    assert any(trial.items() <= settings.items() for trial in trials)
    assert [path.name for path in tmp_path.iterdir()] == ["itinerary"]


def test_the_command_line_cross_validates_and_evaluates(tmp_path):
    spec, store = written(tmp_path), ["--store", tmp_path / "store"]
    trained = command("train", spec, "--models", "mnl", "--folds", 3, *store)
    assert all(
        word in trained.stdout for word in ("mnl (default)", "uniform", "as listed", "3 folds")
    )
    held_out = Release(tmp_path / "store/itinerary/1").manifest.models["mnl"].metrics
    found = json.loads(
        command("evaluate", "itinerary", tmp_path / "searches.csv", "--json", *store).stdout
    )["metrics"]
    assert found["mnl"]["nll"] < held_out["nll"] < found["uniform"]["nll"]
    refused = command("train", spec, "--models", "mnl,nonesuch", *store)
    assert refused.returncode == 1
    assert refused.stderr.startswith("error: models: the default preset has no 'nonesuch'")


def test_two_trainings_at_once_each_publish(tmp_path):
    arguments = "train", written(tmp_path), "--models", "mnl", "--store", tmp_path / "store"
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda seed: command(*arguments, "--seed", seed), (1, 2)))
    assert [run.returncode for run in runs] == [0, 0]
    releases = [Release(tmp_path / "store/itinerary" / version) for version in "12"]
    assert {release.manifest.settings["seed"] for release in releases} == {1, 2}
    for release in releases:
        release.warm()


@pytest.mark.skipif(not torch.distributed.is_available(), reason="this torch has no distributed")
def test_two_torchrun_processes_match_one_and_publish_one_release(tmp_path):
    spec = written(tmp_path, *simulate("itinerary", 2500, alternatives=5))
    arguments = (
        "train",
        spec,
        "--models",
        "mnl,pcmc",
        "--max-epochs",
        10,
        "--json",
        "--store",
        tmp_path / "two",
    )
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    two = command(*arguments, launcher=torchrun, timeout=300)
    assert two.returncode == 0, two.stderr
    assert Store(tmp_path / "two").versions("itinerary") == [1]
    shared = json.loads(two.stdout)["metrics"]
    alone = train(tmp_path / "one", None, spec, models=["mnl", "pcmc"], max_epochs=10).metrics
    assert shared["pcmc"]["nll"] == pytest.approx(alone["pcmc"]["nll"], rel=0.01)
    assert shared["pcmc"]["nll"] < shared["mnl"]["nll"]


def test_sets_of_many_offers_train_on_several_threads(tmp_path):
    """In a process of its own, since torch's batched solve can hang on matrices this large."""
    spec = written(tmp_path, *simulate("hotel", 40, alternatives=180))
    options = "--models=pcmc", "--max-epochs=1", f"--store={tmp_path / 'store'}"
    done = command("train", spec, *options, timeout=120, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert "Published hotel release 1" in done.stdout + done.stderr, done.stderr


def test_a_dataframe_with_timestamps_and_gaps_ranks_as_predict_does(tmp_path):
    table, spec = simulate("hotel", 100, alternatives=4)
    table["check_in"] = pd.to_datetime(table["check_in"])
    train(tmp_path, table, spec, models="mnl")
    ranker = choicerank.load("hotel", store=tmp_path)
    rows = table[table.search == table.search[table.review_score.isna()].iloc[0]]
    ranked = ranker.rank(rows.rename(columns={"offer": "id"}), rows.iloc[0])
    expected = ranker.predict(rows).set_index("alternative_id").probability.to_dict()
    assert {each.id: each.probability for each in ranked} == pytest.approx(expected)


def test_the_unit_of_a_feature_changes_nothing(tmp_path):
    plain, tiny = (train(tmp_path, TABLE.assign(stops=TABLE.stops * unit)) for unit in (1, 1e-16))
    assert tiny.metrics["mnl"]["nll"] == pytest.approx(plain.metrics["mnl"]["nll"], abs=1e-3)


def test_sets_of_one_alone_are_refused(tmp_path):
    with pytest.raises(choicerank.InputError, match="every set has one alternative"):
        train(tmp_path, TABLE[TABLE.booked == 1])
