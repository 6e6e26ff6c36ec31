from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from choicerank.training.metrics import Outcomes, summarise


def outcomes(counts, sizes):
    return Outcomes(np.array(counts, float), np.array(sizes), np.arange(len(counts)))


@given(st.lists(st.integers(1, 3), min_size=1, max_size=6))
def test_a_tie_scores_the_mean_of_all_its_orders(weights):
    size = len(weights)
    ranks = np.array(
        [
            1 + sorted(order, key=lambda at: -weights[at]).index(0)
            for order in permutations(range(size))
        ]
    )
    found = summarise(outcomes(np.eye(size)[0], [size]).score(np.array(weights) / sum(weights)))
    expected = {"top1": (ranks == 1).mean(), "top5": (ranks <= 5).mean(), "mrr": (1 / ranks).mean()}
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_counts_weigh_as_so_many_choices():
    predicted = np.array([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]])
    found = summarise(outcomes([3, 1, 0, 0, 0, 1], [3, 3]).score(predicted.ravel()))
    assert found["nll"] == pytest.approx(log_loss([0, 0, 0, 1, 2], predicted[[0, 0, 0, 0, 1]]))
    assert (found["top1"], found["mrr"]) == pytest.approx((4 / 5, 4.5 / 5))


def test_the_baselines():
    chosen_second = outcomes([0, 1, 0, 0], [4])
    found = {
        name: summarise(chosen_second.score(*given))
        for name, given in chosen_second.baselines().items()
    }
    assert found["uniform"] == pytest.approx(
        {"nll": np.log(4), "top1": 0.25, "top5": 1, "mrr": 25 / 48}
    )
    assert found["as listed"] == {"top1": 0, "top5": 1, "mrr": 0.5}
