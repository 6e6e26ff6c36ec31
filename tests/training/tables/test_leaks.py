import numpy as np
import pytest

from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec
from tests.training.tables.tables import encoded, searches, spec_keys

FRAME = searches(200, 8)
BOOKED = FRAME.booked == 1
NOISE = np.random.default_rng(1).random(len(FRAME))


def fit(values, section="alternatives", frame=FRAME, **data):
    keys = spec_keys(**data)
    kind = "numeric" if np.asarray(values).dtype.kind in "bif" else "categorical"
    keys[section].setdefault(kind, []).append("suspect")
    return encoded(load_choices(load_spec(keys), frame.assign(suspect=values))).schema


def of_the_booked(name):
    return FRAME[name].where(BOOKED).groupby(FRAME.search_id).transform("first")


LEAKS = {
    "revenue": (FRAME.price.where(BOOKED), "alternatives"),
    "click": (BOOKED | (NOISE < 0.1), "alternatives"),
    "status": (
        np.where(BOOKED, "booked", np.where(NOISE < 0.5, "seen", "skipped")),
        "alternatives",
    ),
    "cancelled": (BOOKED & (NOISE < 0.3), "alternatives"),
    "dwell time": (BOOKED * 2 + NOISE, "alternatives"),
    "price paid": (of_the_booked("price"), "context"),
    "booked offer": (of_the_booked("offer"), "context"),
}


@pytest.mark.parametrize(("values", "section"), LEAKS.values(), ids=LEAKS)
def test_a_leak_is_refused_by_name_unless_the_spec_insists(values, section):
    with pytest.raises(InputError, match="suspect gives the choice away"):
        fit(values, section)
    assert "suspect" in fit(values, section, allow_leaks=["suspect"]).columns()


def test_a_strong_honest_feature_is_no_leak():
    last_touched = np.where(BOOKED, NOISE < 0.7, NOISE < 0.03)
    assert "suspect" in fit(last_touched).columns()


def test_the_cheapest_may_always_win():
    cheapest = FRAME.price == FRAME.groupby("search_id").price.transform("min")
    assert "price" in fit(NOISE, frame=FRAME.assign(booked=cheapest)).columns()
