"""The blend: weights for the models' scores, fitted out of fold."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.objective import Objective

_SHRINKAGE = 10.0  # a penalty on unequal weights: a few thousand choices tell them apart poorly
_LEAST_WEIGHT = 0.03  # a member with less is not worth its cost


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    nll: float
    scores: Array  # of the validation rows


def fit_blend(objective: Objective, scores: dict[str, Array]) -> Blend:
    logs = {name: objective.log_probabilities(found) for name, found in scores.items()}
    weights = _weighted(objective, logs).weights
    least = min(_LEAST_WEIGHT, max(weights.values()))
    return _weighted(objective, {name: logs[name] for name in logs if weights[name] >= least})


def _weighted(objective: Objective, logs: dict[str, Array]) -> Blend:
    """No weight is negative, so a blend of monotone models is monotone."""
    table, total = np.stack(list(logs.values())), objective.total

    def loss(weights: Array) -> tuple[float, Array]:
        slope, spread = objective.slope(weights @ table), weights - weights.mean()
        penalty, pull = _SHRINKAGE * spread @ spread, 2 * _SHRINKAGE * spread
        return (slope.loss + penalty) / total, (table @ slope.gradient + pull) / total

    start = np.full(len(logs), 1 / len(logs))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(1e-3, 2)] * len(logs)).x
    weights = dict(zip(logs, found.tolist(), strict=True))
    return Blend(weights, objective.nll(found @ table), found @ table)
