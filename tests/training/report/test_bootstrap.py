import numpy as np
import pytest
from scipy import stats

from choicerank.training.report.bootstrap import bootstrap, interval


def width(means):
    found = interval(means)
    return found.high - found.low


def test_agrees_with_scipy_on_a_weighted_mean():
    random = np.random.default_rng(1)
    values, weight = random.exponential(size=300), random.integers(1, 9, 300)
    expected = stats.bootstrap(
        (values, weight),
        lambda x, w, axis: np.average(x, axis, w),
        paired=True,
        method="percentile",
        rng=random,
    ).confidence_interval
    found = interval(bootstrap({"x": values}, weight)["x"])
    assert found.value == pytest.approx(np.average(values, weights=weight))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("sets", [1000, 60_000])
def test_width_follows_the_standard_error_however_many_sets(sets):
    values = np.sort(np.random.default_rng(2).normal(size=sets))
    found = width(bootstrap({"x": values}, np.ones(sets))["x"])
    assert found == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.08)


def test_copies_within_a_cluster_add_no_certainty():
    values = np.random.default_rng(3).normal(size=200)
    clusters = np.repeat(np.arange(200) * 7, 16)
    found = width(bootstrap({"x": np.repeat(values, 16)}, np.ones(3200), clusters)["x"])
    assert found == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.08)


def test_differences_are_paired():
    values = np.random.default_rng(4).normal(size=100)
    means = bootstrap({"a": values, "b": values + 0.01}, np.ones(100))
    assert interval(means["b"] - means["a"]) == pytest.approx((0.01, 0.01, 0.01))
