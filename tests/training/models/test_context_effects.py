import pytest

from examples.context_effects import PATHS, fit, shares_beside

ALONG_THE_TRADE_OFF, DOMINATED_BY_B = PATHS.values()


@pytest.fixture(scope="module")
def dcm():
    return fit("dcm")


def a_over_b(model, thirds, steps):
    shares = shares_beside(model, [thirds[k] for k in steps])
    return shares[:, 0] / shares[:, 1]


def test_similarity_an_item_near_b_takes_more_from_b(dcm):
    assert a_over_b(dcm, ALONG_THE_TRADE_OFF, [1, 2, 3, 4, 6]).min() > 1.05


def test_compromise_an_extreme_item_makes_b_the_favourite(dcm):
    assert a_over_b(dcm, ALONG_THE_TRADE_OFF, range(10, 20)).max() < 0.95


def test_attraction_an_item_that_b_dominates_makes_b_the_favourite(dcm):
    assert a_over_b(dcm, DOMINATED_BY_B, [1, 2, 3]).min() > 1.05
    assert a_over_b(dcm, DOMINATED_BY_B, [6, 7, 8, 9, 11, 12, 15]).max() < 0.95


def test_mnl_keeps_the_ratio_whatever_the_third_item():
    ratios = a_over_b(fit("mnl"), ALONG_THE_TRADE_OFF + DOMINATED_BY_B, range(42))
    assert ratios.max() - ratios.min() < 1e-4
