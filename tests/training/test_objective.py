import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from choicerank.training.objective import Objective

OBJECTIVE = Objective.of_sizes(np.array([1, 0, 0.5, 2, 0, 0, 0, 3]), np.array([3, 1, 2, 2]))
SCORES = np.random.default_rng(0).normal(size=8) + np.repeat([0, 900, -900, 0], [3, 1, 2, 2])


def loss(scores):
    return -OBJECTIVE.targets @ np.concatenate(
        [log_softmax(s) for s in np.split(scores, [3, 4, 6])]
    )


def test_the_loss_and_its_derivatives_match_scipy():
    slope = OBJECTIVE.slope(SCORES)
    assert slope.loss == pytest.approx(loss(SCORES))
    assert OBJECTIVE.nll(SCORES) == pytest.approx(loss(SCORES) / 6.5)
    np.testing.assert_allclose(slope.gradient, approx_fprime(SCORES, loss, 1e-6), atol=1e-4)
    hessian = approx_fprime(SCORES, lambda at: OBJECTIVE.slope(at).gradient, 1e-6)
    np.testing.assert_allclose(slope.curvature, hessian.diagonal(), atol=1e-4)
