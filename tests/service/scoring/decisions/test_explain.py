from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import choicerank
from choicerank.service.scoring.decisions.explain import compare, explain
from choicerank.service.scoring.engine.model import Model
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.manifest import ModelEntry
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.request import RequestReader

MLBA = Path(__file__).parents[4] / "examples" / "datasets" / "mlba.toml"
OFFERS = np.array([[120.0, 3.0], [95.0, 5.5], [180.0, 2.0], [140.0, 4.0]])
SEARCH = {
    "alternatives": [
        {"id": id_, "price": price, "hours": hours}
        for id_, (price, hours) in zip("ABCD", OFFERS.tolist(), strict=True)
    ]
}
PLAIN = Schema(
    alternatives=(Feature(name="price", kind="numeric"), Feature(name="hours", kind="numeric")),
    price="price",
)


def trained(spec, store, model, **options):
    result = choicerank.train(spec, store=store, models=[model], **options)
    ranker = choicerank.load(result.task, f"{model}@{result.version}", store=store)
    return lambda search, **question: ranker.explain(search["alternatives"], **question)


def formula(scores, name="pcmc", **entry):
    """A model whose scores are a known function of `[set, alternative, column]`."""
    stages = {"network": lambda matrices: [scores(matrices)]}
    return Model(name, ModelEntry(**entry), "onnx", lambda matrices: [matrices], stages)


def ask(scores, search=SEARCH, schema=PLAIN, **question):
    return explain(formula(scores), schema, RequestReader(schema), search, **question)


def cheapest(matrices):
    return -matrices[..., 0] / 50


@pytest.fixture(scope="module")
def logit(tmp_path_factory):
    """The published MNL as served, and the coefficients that SciPy finds in the same choices."""
    random = np.random.default_rng(0)
    offers = random.uniform([60, 1], [220, 7], size=(1500, 4, 2)).round(1)
    chosen = np.eye(4)[(offers @ [-0.015, -0.4] + random.gumbel(size=(1500, 4))).argmax(1)]
    table = pd.DataFrame(offers.reshape(-1, 2), columns=["price", "hours"]).assign(
        search=np.repeat(np.arange(1500), 4), booked=chosen.ravel().astype(int)
    )
    spec = {
        "task": "trips",
        "data": {"set_id": "search", "choice": "booked"},
        "alternatives": {"numeric": ["price", "hours"], "price": "price"},
    }
    store = tmp_path_factory.mktemp("store")
    served = trained(spec, store, "mnl", data=table, preset="published", test_share=0)

    def nll(beta):
        return np.mean(logsumexp(offers @ beta, axis=1) - (offers @ beta * chosen).sum(1))

    return served, minimize(nll, [0, 0], method="Nelder-Mead", options={"xatol": 1e-9}).x


@pytest.mark.parametrize(("column", "question"), [(0, {}), (1, {"feature": "hours", "step": 0.01})])
def test_published_mnl_has_the_closed_form_elasticities(logit, column, question):
    served, beta = logit
    shares = softmax(OFFERS @ beta)
    for at, found in enumerate(served(SEARCH, ids=list("ABCD"), **question)["explanations"]):
        slope = beta[column] * OFFERS[at, column]
        cross = [each["elasticity"] for each in found["elasticity"]["cross"]]
        assert found["elasticity"]["own"] == pytest.approx(slope * (1 - shares[at]), abs=1e-3)
        assert cross == pytest.approx([-slope * shares[at]] * 3, abs=1e-3)


def test_published_mnl_diverts_in_proportion_to_share(logit):
    served, beta = logit
    shares = softmax(OFFERS @ beta)
    for at, found in enumerate(served(SEARCH, ids=list("ABCD"))["explanations"]):
        expected = np.delete(shares, at) / (1 - shares[at])
        assert [each["diversion"] for each in found["removal"]] == pytest.approx(expected, abs=1e-3)


def test_published_mnl_credits_each_feature_with_its_lead_in_utility(logit):
    served, beta = logit
    (found,) = served(SEARCH, ids=["B"])["explanations"]
    effects = {each["name"]: each for each in found["features"]}
    assert (effects["price"]["value"], effects["price"]["versus"]) == (95, 140)
    assert effects["price"]["log_odds"] == pytest.approx(beta[0] * (95 - 140), abs=1e-3)
    assert effects["hours"]["log_odds"] == pytest.approx(beta[1] * (5.5 - 3), abs=1e-3)
    assert effects["price"]["effect"] > 0 > effects["hours"]["effect"]


def test_a_third_option_moves_the_other_two_for_pcmc_and_not_for_mnl(shared_data, tmp_path):
    points = {"A": (4, 6), "B": (6, 4), "decoy": (3, 5)}
    search = {"alternatives": [{"id": k, "attr1": x, "attr2": y} for k, (x, y) in points.items()]}

    data = pd.read_csv(shared_data / "mlba_train.csv.gz", nrows=3 * 3000)

    def ratio_change(model, **options):
        answer = trained(MLBA, tmp_path, model, data=data, **options)(search, ids=["decoy"])
        before = {each["id"]: each["probability"] for each in answer["ranking"]}
        after = {each["id"]: each["probability"] for each in answer["explanations"][0]["removal"]}
        return (before["A"] / before["B"]) / (after["A"] / after["B"])

    assert ratio_change("mnl", preset="published") == pytest.approx(1, abs=1e-5)
    assert ratio_change("pcmc", max_epochs=4) > 1.2  # the decoy flatters A, which dominates it


def test_a_step_function_has_an_elasticity_where_the_step_reaches_it():
    def tree(matrices):
        return -1.0 * (matrices[..., 0] > 125)

    def own(**question):
        return ask(tree, ids=["A"], **question)["explanations"][0]["elasticity"]["own"]

    assert own(step=0.01) == 0
    assert own() < -5


def test_every_kind_of_feature_is_held_against_the_typical_rival():
    schema = Schema(
        alternatives=(
            Feature(name="airline", kind="categorical", levels=("af", "ba", "kl")),
            Feature(name="extras", kind="list", levels=("bag", "meal", "wifi")),
            Feature(name="day", kind="date"),
            Feature(name="hour", kind="numeric", period=24),
            Feature(name="rating", kind="numeric", optional=True),
        )
    )
    rows = [
        ("A", "AF", ["wifi"], "2027-03-01", 12, None),
        ("B", "KL", ["bag"], "2027-03-09", 23, 3),
        ("C", "BA", ["bag", "meal"], "2027-03-04T08:30:00", 1, None),
        ("D", "KL", ["bag", "meal"], "2027-03-02", 0.5, 5),
    ]
    names = ["id", *(feature.name for feature in schema.features)]
    offers = [dict(zip(names, row, strict=True)) for row in rows]
    for listed in (offers, offers[::-1]):
        answer = ask(cheapest, {"alternatives": listed}, schema, ids=["A"], feature="rating")
        (found,) = answer["explanations"]
        assert {each["name"]: (each["value"], each["versus"]) for each in found["features"]} == {
            "airline": ("af", "kl"),
            "extras": (["wifi"], ["bag", "meal"]),
            "day": ("2027-03-01", "2027-03-04T08:30:00"),
            "hour": (12, 0.5),
            "rating": (None, 4),
        }
        assert found["elasticity"] is None


def test_top_k_explains_the_likeliest():
    answer = ask(cheapest, SEARCH | {"top_k": 2})
    assert [each["id"] for each in answer["explanations"]] == ["B", "A"]


def test_sets_with_no_rivals():
    assert ask(cheapest, {"alternatives": []})["explanations"] == []
    (alone,) = ask(cheapest, {"alternatives": SEARCH["alternatives"][:1]})["explanations"]
    assert (alone["probability"], alone["features"], alone["removal"]) == (1, [], [])


def test_an_offer_with_no_share_has_none_to_divert():
    (found,) = ask(lambda m: -100 * m[..., 0], ids=["C"])["explanations"]
    assert [each["diversion"] for each in found["removal"]] == [None] * 3


@pytest.mark.parametrize(
    ("question", "field"),
    [({"feature": "Price"}, "feature"), ({"step": 0}, "step"), ({"ids": ["A", "Z"]}, "ids[1]")],
)
def test_a_bad_question_names_its_field(question, field):
    with pytest.raises(InputError) as caught:
        ask(cheapest, **question)
    assert caught.value.field == field


def test_too_much_work_is_refused_before_any_scoring_and_its_advice_holds():
    search = {"alternatives": [{"id": at, "price": at, "hours": 1} for at in range(400)]}
    with pytest.raises(LimitError, match="choose at most") as caught:
        ask(lambda _: pytest.fail("scored"), search)
    fit = int(str(caught.value).split("at most ")[1].split()[0])
    assert len(ask(cheapest, search | {"top_k": fit})["explanations"]) == fit


def test_a_model_that_fails_is_never_explained():
    with pytest.raises(FloatingPointError):
        ask(lambda matrices: np.full(matrices.shape[:2], np.nan))


def test_one_model_refusing_a_long_set_leaves_the_others_to_compare():
    models = [formula(cheapest, "transformer", max_alternatives=3), formula(cheapest, "mnl")]
    refused, ranked = compare(models, RequestReader(PLAIN).convert(SEARCH))
    assert "at most 3" in refused["error"]
    assert [each["id"] for each in ranked["ranking"]] == list("BADC")


def test_the_price_is_the_declared_one_whatever_the_columns_are_called():
    fields = tuple(Feature(name=name, kind="numeric") for name in ("low_cost_carrier", "eur"))
    offers = [{"id": id_, "low_cost_carrier": 1, "eur": 90} for id_ in "AB"]
    for price in ("eur", None):
        schema = Schema(alternatives=fields, price=price)
        assert ask(cheapest, {"alternatives": offers}, schema)["feature"] == price
