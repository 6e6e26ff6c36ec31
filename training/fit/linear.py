"""Fitting the multinomial logit: with a ridge chosen on validation or, as published, with none."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.logit import Logit
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.models.mnl import MultinomialLogit
from choicerank.training.models.settings import Settings

_CLICK_WEIGHTS = (0.25, 0.5, 1.0)
_ROUGH_GAIN = 1.0  # of log-likelihood: near enough for a penalised fit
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


class _Trial(NamedTuple):
    nll: float
    ridge: float
    click_weight: float
    weights: Array  # [member, weight]
    scores: Array


class _Search:
    """Fits each member's logit, starting from its last fit, and validates them out of fold."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        is_penalised = any(problem.preset.ridges)
        self.problem, self.least_gain = problem, _ROUGH_GAIN if is_penalised else 1e-5
        self.logit = logit = Logit(problem, np.float32 if is_penalised else np.float64)
        self.free = logit.varies if is_penalised else _unpenalised_weights(logit, problem)
        self._members = MultinomialLogit(problem.shape, settings)
        self._weights = np.zeros((problem.shape.members, logit.size))

    def fit(self, among: Array | None, ridge: float, start: Array) -> Array:
        logit, penalty = self.logit, np.full(self.logit.size, ridge)
        penalty[logit.pull] = min(ridge, _PULL_RIDGE)
        return logit.fit(logit.objective(among), penalty, self.free, start, self.least_gain)

    def trial(self, ridge: float, click_weight: float) -> _Trial:
        problem = self.problem
        problem.count_clicks(click_weight)
        starts = zip(problem.folds.held_out, self._weights, strict=True)
        self._weights = np.array([self.fit(~held, ridge, start) for held, start in starts])
        self._members.linear.load(torch.from_numpy(self._weights))
        scores = problem.out_of_fold(self._members)
        return _Trial(problem.nll(scores), ridge, click_weight, self._weights, scores)


def fit_linear(problem: Problem, settings: Settings) -> tuple[Fitted, Start]:
    """Also settles what a click counts for in every model."""
    search, trials = _Search(problem, settings), list[_Trial]()
    for ridge in problem.preset.ridges:
        trials.append(search.trial(ridge, 0.0))
        if len(trials) > 2 and trials[-1].nll > trials[-2].nll > trials[-3].nll:
            break
    best = min(trials, key=lambda trial: trial.nll)
    if problem.data.clicks is not None:
        with_clicks = [search.trial(best.ridge, weight) for weight in _CLICK_WEIGHTS]
        best = min(best, *with_clicks, key=lambda trial: trial.nll)
    problem.count_clicks(best.click_weight)
    # The served logit needs no stopping, so it can use the validation sets too.
    model = MultinomialLogit(replace(problem.shape, members=1), settings).eval()
    model.linear.load(torch.from_numpy(search.fit(None, best.ridge, best.weights.mean(0)))[None])
    start = Start(torch.from_numpy(best.weights), best.ridge)
    return Fitted(model=model, scores=best.scores, nll=best.nll), start
