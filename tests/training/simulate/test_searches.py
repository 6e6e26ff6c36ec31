import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from typer.testing import CliRunner

from choicerank.cli import app
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.simulate import simulate
from choicerank.training.simulate.market import Offers, context_effects
from choicerank.training.spec import load_spec

KINDS = ["itinerary", "hotel"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_search_is_a_distribution_with_one_booking(kind):
    table, _ = simulate(kind, 5000)  # more than one block
    searches = table.groupby("search")
    assert len(searches) == 5000
    assert np.allclose(searches.true_probability.sum(), 1)
    assert (searches.booked.sum() == 1).all()
    assert (table.shown_at_rank == searches.cumcount() + 1).all()
    assert not table.duplicated(["search", "offer"]).any()
    assert searches.customer.first().duplicated().any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bias", [0, 1.5])
def test_bookings_follow_the_truth_and_the_position_bias(kind, bias):
    table, _ = simulate(kind, 4000, position_bias=bias)

    def nll(power, sharpness=1):
        weight = table.true_probability**sharpness * table.shown_at_rank**-power
        return -np.log(weight / weight.groupby(table.search).transform("sum")) @ table.booked

    assert minimize_scalar(nll, (0.5, 1.0)).x == pytest.approx(bias, abs=0.07)
    sharpness = minimize_scalar(lambda value: nll(float(bias), value), (0.5, 1.0)).x
    assert sharpness == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("kind", KINDS)
def test_the_old_ranker_is_informative_but_imperfect(kind):
    table, _ = simulate(kind, 500, alternatives=20)
    true_rank = table.groupby("search").true_probability.rank(ascending=False)
    assert 0.2 < true_rank.corr(table.shown_at_rank) < 0.7


def test_the_seed_decides():
    first, again, other = (simulate("hotel", 50, seed)[0] for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def lead_of_first(cost, quality, family):
    arrays = [np.array([each], float) for each in (cost, quality, family)]
    offers = Offers({}, None, *arrays, None)
    effects = context_effects(offers, np.ones((1, len(cost)), bool))[0]
    return effects[0] - effects[1]


def test_a_third_offer_shifts_the_odds_of_the_other_two():
    assert lead_of_first([0, 2], [0, 2], [0, 1]) == pytest.approx(0)
    assert lead_of_first([0, 2, 0.7], [0, 2, -0.7], [0, 1, 2]) > 0.1  # a decoy for the first
    assert lead_of_first([0, 2, -2], [0, 2, -2], [0, 1, 2]) > 0.1  # the first is the compromise
    assert lead_of_first([0, 2, 1], [0, 2, 1], [0, 1, 0]) < -0.1  # a lookalike of the first


@pytest.mark.parametrize("kind, form", [("itinerary", "parquet"), ("hotel", "csv")])
def test_the_command_writes_a_spec_that_loads(tmp_path, kind, form):
    command = ["simulate", kind, "--searches", "60", "--format", form, "--output", str(tmp_path)]
    assert CliRunner().invoke(app, command).exit_code == 0
    spec = load_spec(tmp_path / "spec.toml")
    assert spec.data.position and spec.alternatives.price == "price"
    assert len(load_choices(spec)) == 60

    (tmp_path / "spec.toml").write_text("edited")
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    assert (tmp_path / "spec.toml").read_text() == "edited"


@pytest.mark.parametrize(
    "option", [{"kind": "train"}, {"searches": 0}, {"alternatives": 1}, {"position_bias": np.nan}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        simulate(**{"kind": "hotel", "searches": 5} | option)
