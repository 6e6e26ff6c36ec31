"""Fitting the multinomial logit: with a ridge chosen on validation or, as published, with none."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.logit import Logit
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.models.mnl import MultinomialLogit
from choicerank.training.models.settings import Settings

_RIDGES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
_PULL_RIDGE = 0.3  # its four terms are nearly collinear, but their effect is rarely noise


@dataclass(frozen=True)
class Start:
    """Where the other models begin: each member's logit, fitted without its validation sets."""

    weights: torch.Tensor  # [member, weight]
    ridge: float


def candidate_weights(logit: Logit, problem: Problem) -> Array:
    """Those that a fit with no penalty may move. A category's commonest level is its base."""
    candidates = logit.varies.copy()
    bases = logit.pull.stop + np.array(problem.shape.unknown, int) + 1
    candidates[bases[bases < logit.size]] = False
    return candidates


def _unpenalised_weights(logit: Logit, problem: Problem) -> Array:
    """Levels can be too many to test for collinearity, and the fit does not need it of them."""
    candidates = candidate_weights(logit, problem)
    is_level = np.arange(logit.size) >= logit.pull.stop
    free: Array = logit.independent(candidates & ~is_level) | (candidates & is_level)
    return free


def fit_linear(problem: Problem, settings: Settings) -> tuple[Fitted, Start]:
    logit = Logit(problem)
    free = _unpenalised_weights(logit, problem) if problem.published else logit.varies
    members = MultinomialLogit(problem.shape, settings)

    def penalty(ridge: float) -> Array:
        each = np.full(logit.size, ridge)
        each[logit.pull] = min(ridge, _PULL_RIDGE)
        return each

    path: list[tuple[float, float, Array, Array]] = []
    weights = np.zeros((problem.shape.members, logit.size))
    for ridge in (0.0,) if problem.published else _RIDGES:
        starts = zip(problem.folds.held_out, weights, strict=True)
        weights = np.array(
            [logit.fit(logit.counts_in(~held), penalty(ridge), free, at) for held, at in starts]
        )
        members.linear.load(torch.from_numpy(weights))
        scores = problem.out_of_fold(members)
        path.append((problem.validation.nll(scores), ridge, weights, scores))
        if len(path) > 2 and path[-1][0] > path[-2][0] > path[-3][0]:
            break
    nll, ridge, weights, scores = min(path, key=lambda point: point[0])
    # The served logit needs no stopping, so it can use the validation sets too.
    model = MultinomialLogit(replace(problem.shape, members=1), settings).eval()
    final = logit.fit(logit.counts, penalty(ridge), free, weights.mean(0))
    model.linear.load(torch.from_numpy(final)[None])
    return Fitted(model=model, scores=scores, nll=nll), Start(torch.from_numpy(weights), ridge)
