"""Pages under a policy, against brute force."""

from collections import Counter
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from choicerank.service.scoring.decisions.interleaving import interleave
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.decisions.ranking import Arranger
from choicerank.service.scoring.engine.demand import Demand
from choicerank.service.scoring.engine.model import Scored
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.manifest import ModelEntry
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.parsing import to_json
from choicerank.service.scoring.requests.request import RequestReader

READER = RequestReader(Schema(alternatives=(Feature(name="price", kind="numeric"),)))
SEEDS = st.integers(0, 2**32 - 1)


def search(seed, size, *, has_demand=True):
    random = np.random.default_rng(seed)
    pull = np.minimum.accumulate(np.arange(1, size + 1) ** -random.uniform(0.2, 1.5))
    demand = Demand(None, None, None, np.array([0, random.uniform(0.05, 1)]), pull)
    model = SimpleNamespace(
        demand=demand if has_demand else None, entry=ModelEntry(position_pull=tuple(np.log(pull)))
    )
    terms = np.column_stack([random.normal(size=size), np.full(size, random.normal(-2, 2))])
    offers = [
        {
            "id": f"o{at}",
            "price": 1,
            "margin": random.lognormal(2, 0.8),
            "airline": int(random.integers(3)),
        }
        for at in range(size)
    ]
    return Arranger(model), Scored(random.dirichlet(np.ones(size)), 0, 0, terms), offers


def page(arranger, scored, offers, top_k=None, **rules):
    policy = Policy(**rules)
    choices = READER.read(to_json({"alternatives": offers, "top_k": top_k}), policy.fields)
    return arranger.under(policy, choices, scored)


def earnings(found, offers):
    return found.booking_probabilities @ [offers[row]["margin"] for row in found.order]


@settings(max_examples=100)
@given(SEEDS, st.integers(1, 7), st.sampled_from([None, 1, 3]), st.booleans())
def test_maximize_equals_brute_force(seed, size, top_k, is_pinned):
    arranger, scored, offers = search(seed, size)
    orders = [np.array(each) for each in permutations(range(size)) if not is_pinned or each[0] == 0]
    best = max(earnings(arranger.page(scored, top_k, preference=each), offers) for each in orders)
    found = page(
        arranger, scored, offers, top_k, maximize="margin", pin={"o0": 1} if is_pinned else {}
    )
    assert earnings(found, offers) == pytest.approx(best)
    assert found.booking_probabilities.sum() == pytest.approx(found.conversion)


@given(SEEDS, st.integers(2, 6))
def test_without_demand_maximize_takes_conversion_as_fixed(seed, size):
    arranger, scored, offers = search(seed, size, has_demand=False)
    margins, pull = np.array([each["margin"] for each in offers]), arranger._pull

    def a_booking(order):
        return np.average(margins[order], weights=pull * scored.probabilities[order])

    best = max(a_booking(list(each)) for each in permutations(range(size)))
    assert a_booking(page(arranger, scored, offers, maximize="margin").order) == pytest.approx(
        best, rel=1e-3
    )


@given(SEEDS, st.integers(3, 35), st.integers(1, 4), st.sampled_from([None, "margin"]))
def test_pins_hold_and_limits_hold_as_far_as_the_offers_allow(seed, size, most, maximize):
    arranger, scored, offers = search(seed, size)
    order = page(
        arranger, scored, offers, pin={"o1": 3}, max_per={"airline": most}, maximize=maximize
    ).order
    assert (sorted(order), order[2]) == (list(range(size)), 1)
    airlines = [offers[row]["airline"] for row in order]
    for start in range(0, size, 10):
        shown = Counter(airlines[start : start + 10])
        if max(shown.values()) > most:
            assert all(shown[later] >= most for later in airlines[start + 10 :])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"pin": {"o0": 1, "o1": 1}}, "o0 and o1 are both pinned to rank 1"),
        ({"pin": {"o0": 4}, "top_k": 3}, "pinned to rank 4, but top_k is 3"),
        ({"pin": {"o9": 1}}, "o9 is not the id"),
        ({"pin": {"o0": 1, "o1": 2}, "max_per": {"price": 1}}, "o0 and o1 .* max_per allows 1"),
        ({"max_per": {"airlin": 1}}, "no alternative has the field airlin"),
        ({"maximize": "profit"}, r"alternatives\[0\].profit: missing"),
        ({"maximize": "id"}, r"alternatives\[0\].id: expected a number"),
    ],
)
def test_rules_that_cannot_hold_are_named(rules, message):
    with pytest.raises(InputError, match=message):
        page(*search(0, 5), **rules)


def stored(arranger, scored, offers, **rules):
    policy = Policy(**rules)
    choices = READER.read(to_json({"alternatives": offers}), policy.fields)
    return arranger.under(policy, choices, scored, is_stored=True)


@pytest.mark.parametrize("rules", [{"maximize": "margins"}, {"max_per": {"carrier": 1}}])
def test_a_stored_rule_whose_field_no_offer_has_is_passed_over_with_a_warning(rules):
    arranger, scored, offers = search(0, 12)
    found = stored(arranger, scored, offers, **rules)
    assert found.order.tolist() == (-scored.probabilities).argsort().tolist()
    assert "passed over" in found.warnings[0].message


def test_a_stored_policy_takes_one_missing_margin_as_nothing():
    arranger, scored, offers = search(0, 6)
    offers[2]["margin"] = 0
    expected = stored(arranger, scored, offers, maximize="margin")
    del offers[2]["margin"]
    found = stored(arranger, scored, offers, maximize="margin")
    assert found.order.tolist() == expected.order.tolist()
    assert [each.field for each in found.warnings] == ["alternatives[2].margin"]


def test_interleaving_credits_each_offer_to_the_ranking_that_supplied_it():
    rankings = np.array([0, 1, 2, 3, 4]), np.array([0, 3, 1, 4, 2])
    order, credits = interleave(rankings, 5, leader=1)
    assert (order.tolist(), credits.tolist()) == ([0, 3, 1, 4, 2], [-1, 0, 0, 1, 1])
    assert interleave(rankings, 5, leader=0)[0].tolist() == [0, 1, 3, 2, 4]
