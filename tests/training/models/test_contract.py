"""What every model of the registry keeps to, in every preset and runtime."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

import choicerank
from choicerank.service.api.app import create_app
from choicerank.service.api.settings import Settings
from choicerank.service.scoring.engine.model import softmax
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.training.dataset.choices import load_choices
from choicerank.training.export.graphs import sample_sets
from choicerank.training.models.base import Network
from choicerank.training.models.layers import masked
from choicerank.training.options import Options
from choicerank.training.pipeline import Run
from choicerank.training.presets import PRESETS
from choicerank.training.simulate import simulate
from choicerank.training.spec import load_spec

CASES = [
    (preset, name, runtime)
    for preset in PRESETS
    for name in Options(preset=preset).names()
    for runtime in (("onnx", "torchscript") if name == "hnet" else ("onnx",))
    if (preset, name, runtime) != ("published", "hnet", "onnx")
]
every_model = pytest.mark.parametrize("case", CASES, indirect=True, ids="-".join)
every_default_model = pytest.mark.parametrize(
    "case", [case for case in CASES if case[0] == "default"], indirect=True, ids="-".join
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    table, spec = simulate("hotel", 250, alternatives=9)
    releases = {}
    for preset in PRESETS:
        store = Store(tmp_path_factory.mktemp(preset))
        loaded, options = load_spec(spec), Options(preset=preset, max_epochs=2)
        run = Run(loaded, load_choices(loaded, table), options, store, lambda *_: None)
        fit = run.fit(run.holdout()[0])
        lineup = fit.lineup
        # So brief a fit leaves the networks near the logit, where every check would be easy.
        torch.manual_seed(0)
        for fitted in lineup.fitted.values():
            if isinstance(fitted.model, Network):
                for weights in fitted.model.parameters():
                    weights.data += 0.1 * torch.randn_like(weights)
        if lineup.blend:
            assert lineup.fitted["gbdt"].model.forest
            trees = lineup.fitted["gbdt"].model.forest
            lineup.fitted["distilled"].model.forest = trees.with_trees(trees.boosters[:2], 0.5)
            lineup.fitted["distilled"].model.form = "trees"
            lineup.blend.weights.update(dict.fromkeys(lineup.fitted, 0.15))
        with store.draft() as draft:
            run.build(fit, draft)
            store.publish(draft, "hotel")
        releases[preset] = SimpleNamespace(store=store, lineup=lineup, table=table)
    return releases


@pytest.fixture(scope="module")
def case(request, trained):
    preset, name, runtime = request.param
    found = trained[preset]
    release = Release(found.store.folder("hotel", 1), runtime=runtime)
    assert release.model(name).runtime == runtime
    return SimpleNamespace(**vars(found), name=name, release=release, model=release.model(name))


@pytest.fixture(scope="module", autouse=True)
def two_threads():
    """The other tests run torch on one, which can hide a hang."""
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def a_set(case, size):
    return sample_sets(case.lineup.problem, min(size, case.model.max_alternatives or size))[0]


@every_model
@settings(max_examples=15)
@given(data=st.data(), size=st.sampled_from([1, 2, 9, 70]))
def test_any_finite_input_gives_probabilities(case, data, size):
    matrix, schema = a_set(case, size), case.release.schema
    numeric = [
        schema.columns()[f.name][0] for f in schema.features if f.kind in ("numeric", "date")
    ]
    values = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1e39, -1.7e308])
    cells = st.tuples(st.integers(0, len(matrix) - 1), st.sampled_from(numeric), values)
    for row, column, value in data.draw(st.lists(cells, max_size=12)):
        matrix[row, column] = value
    probabilities = case.model.score(matrix).probabilities
    assert probabilities.min() >= 0
    assert probabilities.sum() == pytest.approx(1, abs=1e-9)


@every_model
def test_padding_changes_nothing(case):
    batches, fitted = case.lineup.problem.batches, case.lineup.fitted
    batch = batches.take(np.arange(20))
    assert not batch.mask.all()
    weights = case.model.entry.members or {case.name: 1}
    scores = sum(
        w * fitted[name].model.served(batch.features, batch.mask) for name, w in weights.items()
    )
    padded = softmax(masked(scores, batch.mask).numpy())
    for at, size in enumerate(batches.sizes[:20]):
        alone = case.model.score(batches.data.matrices(batches.sets[[at]])[0]).probabilities
        np.testing.assert_allclose(padded[at, :size], alone, atol=1e-5, rtol=0)


@every_default_model
@pytest.mark.parametrize("size", [2, 9, 120])
def test_shuffling_changes_nothing(case, size):
    matrix, order = a_set(case, size), np.roll(np.random.default_rng(0).permutation(size), 1)
    order = order if size > 2 else np.array([1, 0])
    shuffled = case.model.score(matrix[order]).probabilities
    np.testing.assert_allclose(
        shuffled, case.model.score(matrix).probabilities[order], atol=1e-5, rtol=0
    )


@every_default_model
@pytest.mark.parametrize("size", [3, 11, 37, 130])
def test_identical_offers_tie_exactly(case, size):
    matrix = a_set(case, size)
    copies = [0, size // 2, size - 1]
    matrix[copies] = matrix[0]
    assert len(set(case.model.score(matrix).probabilities[copies])) == 1


@every_default_model
@settings(max_examples=25)
@given(
    size=st.integers(2, 30),
    offer=st.integers(0, 29),
    prices=st.lists(st.floats(0.01, 20_000), max_size=8),
)
def test_a_cheaper_offer_is_never_less_likely(case, size, offer, prices):
    prices = sorted([1, *prices, 5000])
    matrices = np.repeat(a_set(case, size)[None], len(prices), 0)
    matrices[:, offer % size, case.release.schema.columns()["price"][0]] = prices
    own = case.model.score_sets(matrices)[:, offer % size]
    assert (own[1:] <= own[:-1] * (1 + 1e-5)).all()
    assert own[-1] < own[0]


@every_default_model
@pytest.mark.parametrize("size", [2, 3, 9, 40])
def test_an_offer_keeps_falling_at_any_price(case, size):
    matrix, price = a_set(case, size), case.release.schema.columns()["price"][0]
    likeliest = case.model.score(matrix).probabilities.argmax()
    matrices = np.repeat(matrix[None], 4, 0)
    matrices[:, likeliest, price] *= [30, 100, 1e3, 1e5]
    probabilities = case.model.score_sets(matrices)
    assert probabilities[1, likeliest] < 0.002
    assert (np.diff(probabilities[:, likeliest]) < 0).all()
    others = np.delete(probabilities, likeliest, 1)
    assert (others.argsort(kind="stable") == others[0].argsort(kind="stable")).all()


@every_default_model
def test_prices_still_count_when_all_are_beyond_training(case):
    matrix = np.repeat(a_set(case, 2)[:1], 2, 0)
    matrix[:, case.release.schema.columns()["price"][0]] = 50_000, 100_000
    cheaper, dearer = case.model.score(matrix).probabilities
    assert cheaper > 2 * dearer


@every_model
@pytest.mark.parametrize("price", [0, -1])
def test_an_impossible_price_gets_no_share_and_is_no_rival(case, price):
    matrix = a_set(case, 5)
    matrix[2, case.release.schema.columns()["price"][0]] = price
    without = case.model.score(np.delete(matrix, 2, 0)).probabilities
    np.testing.assert_equal(case.model.score(matrix).probabilities, np.insert(without, 2, 0))


@every_model
def test_http_predict_and_python_agree(case):
    table, schema = case.table[case.table.search <= 6], case.release.schema
    ranker = choicerank.load("hotel", case.name, store=case.store.root)
    predicted = ranker.predict(table.drop(columns=["booked", "shown_at_rank"]))
    with TestClient(
        create_app(Settings(store=str(case.store.root), runtime=case.model.runtime))
    ) as client:
        while not client.get("/readyz").is_success:
            pass
        for search, rows in table.groupby("search"):
            records = json.loads(
                rows.rename(columns={"offer": "id"}).to_json(orient="records", date_format="iso")
            )
            context = {feature.name: records[0][feature.name] for feature in schema.context}
            body = {"context": context, "alternatives": records}
            answer = client.post("/rank", json=body, headers={"X-Model": case.name}).json()
            expected = {each["id"]: each["probability"] for each in answer["ranking"]}
            in_python = {each.id: each.probability for each in ranker.rank(records, context)}
            from_file = predicted[predicted.set_id.astype(int) == search]
            assert in_python == pytest.approx(expected, abs=1e-5)
            assert dict(
                zip(from_file.alternative_id, from_file.probability, strict=True)
            ) == pytest.approx(expected, abs=1e-5)


def test_the_published_transformer_refuses_a_set_longer_than_it_has_seen(trained):
    found = trained["published"]
    model = Release(found.store.folder("hotel", 1)).model("transformer")
    with pytest.raises(choicerank.LimitError, match="at most 9, not 10"):
        model.score(sample_sets(found.lineup.problem, 10)[0])
