"""Data and options that are unusual, but that users have."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import choicerank
from choicerank.service.scoring.release.loader import Release


def trips(sets=1500, size=4, levels=()):
    """Choices by a plain logit. `levels` has the number of levels of each further category."""
    random, rows = np.random.default_rng(0), sets * size
    table = pd.DataFrame(
        {
            "search": np.repeat(np.arange(sets), size),
            "eur": random.uniform(20, 200, rows),
            "low_cost_carrier": random.integers(0, 2, rows),
            **{f"c{at}": random.integers(0, count, rows) for at, count in enumerate(levels)},
        }
    )
    utility = 1.5 * table.low_cost_carrier - table.eur / 50 + random.gumbel(size=rows)
    table["booked"] = utility == utility.groupby(table.search).transform("max")
    return table


def train(store, table, context=(), **options):
    features = {
        "numeric": ["low_cost_carrier", "eur"],
        "categorical": [name for name in table if name.startswith("c")],
        "price": "eur",
    }
    spec = {
        "task": "trips",
        "data": {"set_id": "search", "choice": "booked"},
        "alternatives": features,
        "context": {"numeric": list(context)},
    }
    return choicerank.train(spec, data=table, store=store, **{"models": ["mnl"]} | options)


def shares(store, *prices):
    offers = [{"id": at, "eur": eur, "low_cost_carrier": 0} for at, eur in enumerate(prices)]
    ranked = choicerank.load("trips", store=store).rank(offers)
    return [each.probability for each in sorted(ranked, key=lambda each: each.id)]


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize(("column", "value"), [("low_cost_carrier", 999_999), ("eur", 1e9)])
def test_a_few_wild_values_cost_nothing_and_are_reported(tmp_path, preset, column, value):
    clean, dirty = trips(), trips()
    dirty.loc[dirty.index[~dirty.booked][[7, 700, 1400]], column] = value
    expected, found = (train(tmp_path, table, preset=preset) for table in (clean, dirty))
    assert found.metrics["mnl"]["nll"] == pytest.approx(expected.metrics["mnl"]["nll"], abs=0.005)
    assert any(note.startswith(f"{column} has values far beyond") for note in found.notes)
    assert not any("far beyond" in note for note in expected.notes)


def test_a_rarely_set_flag_is_not_wild(tmp_path):
    table = trips().assign(low_cost_carrier=lambda table: table.index % 300 == 0)
    assert not any("far beyond" in note for note in train(tmp_path, table).notes)


@pytest.mark.filterwarnings("ignore:alternatives")
def test_a_free_alternative_that_training_saw_stays_valid(tmp_path):
    table = trips()
    table.loc[table.eur < 30, "eur"] = 0
    train(tmp_path, table)
    free, paid, broken = shares(tmp_path, 0, 80, -1)
    assert free > paid > broken == 0
    assert shares(tmp_path, -1, -2) == [0.5, 0.5]


def test_willingness_to_pay_is_in_the_declared_price(tmp_path, monkeypatch):
    reports = []
    monkeypatch.setattr(
        "choicerank.training.report.gathering.render_report",
        lambda _, found: reports.append(found) or "",
    )
    train(tmp_path, trips())
    assert reports[0].logit.price == "eur"


def test_train_says_that_the_logit_cannot_use_the_context(tmp_path):
    table = trips().assign(income=lambda table: table.search % 7)
    notes = train(tmp_path, table, ["income"]).notes
    assert any(note.startswith("mnl cannot use the context (income)") for note in notes)


@pytest.mark.parametrize("preset", ["default", "published"])
def test_memory_does_not_grow_with_the_square_of_the_levels(tmp_path, preset):
    table = trips(1000, 8, [500] * 8)
    train(tmp_path, trips(50))  # so that imports are not counted
    tracemalloc.start()
    result = train(tmp_path, table, preset=preset)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 2  # half of one dense Hessian
    if preset == "default":
        assert result.metrics["mnl"]["nll"] < 0.85 * result.metrics["uniform"]["nll"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"settings": {"widht": 8}}, "settings: no setting 'widht'"),
        ({"settings": {"width": "wide"}}, "settings.width"),
        ({"settings": {"layers": 0}}, "settings.layers"),
        ({"settings": {"dropout": 1.0}}, "settings.dropout"),
        ({"settings": {"activation": "gelu"}}, "settings.activation"),
        ({"settings": {"learning_rate": float("nan")}}, "settings.learning_rate"),
        ({"settings": {"heads": 5}, "models": ["transformer"]}, "settings.heads"),
        ({"settings": ["width"]}, "settings"),
        ({"seed": "one"}, "seed"),
        ({"folds": 2.5}, "folds"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, options, named):
    with pytest.raises(choicerank.InputError, match=named):
        train(tmp_path, trips(50), **options)


def test_without_torchscript_hnet_is_published_and_served_from_onnx(tmp_path, monkeypatch):
    before = train(tmp_path, trips(50), models=["hnet"], max_epochs=1)
    monkeypatch.setattr("choicerank.service.scoring.engine.runtime.sys", type(sys)("sys"))
    monkeypatch.setattr(
        "choicerank.service.scoring.engine.runtime.sys.version_info", (3, 14, 0), raising=False
    )
    monkeypatch.delattr("torch.jit.trace")
    monkeypatch.delattr("torch.jit.load")
    after = train(tmp_path, trips(50), models=["hnet"], max_epochs=1)
    assert {Release(each.folder).model("hnet").runtime for each in (before, after)} == {"onnx"}
