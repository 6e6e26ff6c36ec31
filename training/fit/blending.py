"""The blend: weights for the models' scores, fitted out of fold and within a budget."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.batches import Batches, log_softmax

_WORTH = 1.0  # the log-likelihood that a member must add, as in Akaike's criterion


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    nll: float
    scores: Array  # of the validation rows


def fit_blend(
    validation: Batches, scores: dict[str, Array], costs: dict[str, float], budget: float
) -> Blend:
    """Starts from every model, and drops the one that adds least while that is right."""
    logs = {name: log_softmax(found, validation.offsets) for name, found in scores.items()}
    affordable = [name for name in logs if costs[name] <= budget]
    blend = _weighted(validation, logs, affordable or [min(logs, key=costs.__getitem__)])
    while len(names := list(blend.weights)) > 1:
        without = {
            name: _weighted(validation, logs, [n for n in names if n != name]) for name in names
        }
        losses = {name: (without[name].nll - blend.nll) * validation.counts.sum() for name in names}
        if min(losses.values()) < _WORTH:
            blend = without[min(names, key=losses.__getitem__)]
        elif sum(costs[name] for name in names) > budget:
            blend = without[min(names, key=lambda name: losses[name] / costs[name])]
        else:
            break
    return blend


def _weighted(validation: Batches, logs: dict[str, Array], names: list[str]) -> Blend:
    """No weight is negative, so a blend of monotone models is monotone."""
    table = np.stack([logs[name] for name in names])
    chosen = validation.counts / validation.counts.sum(dtype=float)
    totals = np.repeat(np.add.reduceat(chosen, validation.offsets[:-1]), validation.sizes)

    def loss(weights: Array) -> tuple[float, Array]:
        log_p = log_softmax(weights @ table, validation.offsets)
        return -chosen @ log_p, table @ (np.exp(log_p) * totals - chosen)

    start = np.full(len(names), 1 / len(names))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(1e-3, 2)] * len(names))
    return Blend(dict(zip(names, found.x.tolist(), strict=True)), float(found.fun), found.x @ table)
