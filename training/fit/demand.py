"""Fitting the chance that a search books, in the nested logit's two usual stages.

Appeal is a logit among the booked sets, on features that no rival's price enters. Conversion is
then a logistic regression on the page's inclusive value and on the set's mean features.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from choicerank.service.scoring.engine.demand import Demand, attention, inclusive_value
from choicerank.service.scoring.engine.features import STANDINGS
from choicerank.service.scoring.engine.model import Model
from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.choices import MIN_UNBOOKED
from choicerank.training.fit.logit import Logit
from choicerank.training.fit.problem import Problem

_RIDGES = (1000.0, 100.0, 10.0, 1.0)
_APPEAL_RIDGE, _USUAL_RIDGE = 3.0, 1.0
_SLOPES = (0.01, 2.0)  # the bounds of λ
_MOST_CELLS = 40_000_000
_MOST_LEVELS = 400
_FOLDS = 3


class FittedDemand(NamedTuple):
    demand: Demand
    slope_error: float  # the standard error of λ


def can_fit_demand(problem: Problem, sets: Array) -> bool:
    booked = len(problem.data.booked(sets))
    return not problem.preset.plain_features and min(booked, len(sets) - booked) >= MIN_UNBOOKED / 2


def fit_demand(problem: Problem, sets: Array, model: Model, unbooked_rate: float) -> FittedDemand:
    """`model` says how much attention each logged page drew, beside the plain ranking's."""
    data, shape = problem.data, problem.shape
    appeal = _appeal(problem, np.minimum.accumulate(np.exp(model.entry.position_pull)))
    random = np.random.default_rng(problem.seed)
    sets = random.permutation(sets)[: _MOST_CELLS // (shape.numbers + _MOST_LEVELS)]
    sets, inclusive, numbers, levels = _describe(problem, sets, appeal, model)
    of_market = np.flatnonzero(_absolute_numbers(problem))
    common = np.argsort(-levels.sum(0), kind="stable")[:_MOST_LEVELS]
    market = np.column_stack([numbers[:, of_market], levels[:, common].toarray()])
    # What the market predicts of the inclusive value gets a free weight of its own. Otherwise the
    # penalty on g would leave some of it to λ, and dear markets would look like dear offers.
    centred = market - market.mean(0)
    usual = np.linalg.solve(
        centred.T @ centred + _USUAL_RIDGE * np.eye(market.shape[1]), inclusive @ centred
    )
    regression = _Regression(
        np.column_stack([np.ones(len(sets)), inclusive, market @ usual, market]),
        booked=np.isin(sets, data.booked(sets)),
        weights=np.ones(len(sets)) if data.weights is None else data.weights[sets],
    )
    weights, slope_error = regression.best_fit(random.integers(_FOLDS, size=len(sets)))
    of_g = weights[2] * usual + weights[3:]
    appeal.numbers[of_market, 1], appeal.levels[common, 1] = np.split(of_g, [len(of_market)])
    appeal.constants[:] = weights[0] + np.log(unbooked_rate), weights[1]
    return FittedDemand(appeal, slope_error)


def _absolute_numbers(problem: Problem) -> Array:
    """Marks all but the standings within the set."""
    end = problem.shape.numbers - problem.shape.ramps
    absolute = np.ones(problem.shape.numbers, bool)
    absolute[end - STANDINGS * len(problem.featurizer.transform.compared) : end] = False
    return absolute


def _appeal(problem: Problem, pull: Array) -> Demand:
    """With the weights of g still zero."""
    logit, transform = Logit(problem, np.float32), problem.featurizer.transform
    count, numbers = len(transform.monotone), slice(problem.shape.numbers)
    absolute_trends = np.append(np.ones(count, bool), transform.trend_ramps["source"] < count)
    free = logit.varies.copy()
    free[numbers] &= _absolute_numbers(problem)
    free[logit.trends] &= absolute_trends
    ridge = np.full(logit.size, _APPEAL_RIDGE)
    weights = logit.fit(logit.objective(), ridge, free, least_gain=0.1) * free

    def with_zeros(values: Array) -> Array:
        return np.column_stack([values, np.zeros(len(values))]).astype(np.float32)

    levels = with_zeros(weights[logit.pull.stop :])
    return Demand(with_zeros(weights[numbers]), levels, weights[logit.trends], np.zeros(2), pull)


def _describe(
    problem: Problem, sets: Array, appeal: Demand, model: Model
) -> tuple[Array, Array, Array, sparse.csr_array]:
    """The sets in a new order, with each one's inclusive value, mean numbers and levels' shares."""
    data, pull = problem.data, appeal.pull
    batches, inclusive, numbers, levels = list(data.by_size(sets)), [], [], []
    for batch in batches:
        matrices = data.matrices(batch)
        features, size = problem.featurizer.transform.of_sets(matrices), matrices.shape[1]
        appeals = np.sort(appeal.terms(features)[..., 0])
        values = np.array([inclusive_value(each, pull, size) for each in appeals])
        if data.positions is not None:
            shown = np.argsort(data.positions[data.grid(batch)[0]], kind="stable")
            pages = zip(model.score_sets(matrices), shown, strict=True)
            values += np.log(
                [attention(p, o, pull) / attention(p, (-p).argsort(), pull) for p, o in pages]
            )
        inclusive.append(values)
        numbers.append(features[0].mean(1))
        codes = features[1].reshape(len(batch), -1)
        starts = np.arange(len(batch) + 1) * codes.shape[1]
        cells = np.full(codes.size, 1 / size), codes.ravel(), starts
        levels.append(sparse.csr_array(cells, (len(batch), problem.shape.levels)))
        levels[-1].sum_duplicates()
    joined = map(np.concatenate, (batches, inclusive, numbers))
    return *joined, sparse.vstack(levels, "csr")  # type: ignore[return-value]


class _Regression:
    """Logistic, by Newton's method. The first three weights are free, and λ is the second."""

    def __init__(self, design: Array, *, booked: Array, weights: Array) -> None:
        self._design, self._booked, self._weights = design, booked, weights

    def best_fit(self, folds: Array) -> tuple[Array, float]:
        losses, start = {}, np.zeros(self._design.shape[1])
        for ridge in _RIDGES:
            losses[ridge] = 0.0
            for fold in range(_FOLDS):
                start, _ = self._fit(self._weights * (folds != fold), ridge, start)
                losses[ridge] += self._loss(self._weights * (folds == fold), start)
        return self._fit(self._weights, min(losses, key=losses.__getitem__), start)

    def _loss(self, weights: Array, at: Array) -> float:
        log_odds = self._design @ at
        return float(weights @ (np.logaddexp(0, log_odds) - self._booked * log_odds))

    def _fit(self, weights: Array, ridge: float, at: Array) -> tuple[Array, float]:
        design, penalty = self._design, np.append([1e-6] * 3, np.full(len(at) - 3, ridge))
        for _ in range(30):
            p = expit(design @ at)
            gradient = (weights * (p - self._booked)) @ design + penalty * at
            scaled = design * np.sqrt(weights * p * (1 - p))[:, None]
            covariance = np.linalg.inv(scaled.T @ scaled + np.diag(penalty))
            step = covariance @ gradient
            # Where λ would leave its bounds, the others take their best step with it at the bound.
            beyond = at[1] - step[1] - np.clip(at[1] - step[1], *_SLOPES)
            step += covariance[1] / covariance[1, 1] * beyond
            at = at - step / max(1, np.sqrt(np.mean((design @ step) ** 2)))
            if abs(gradient @ step) < 0.1:
                break
        at[1] = np.clip(at[1], *_SLOPES)
        return at, float(np.sqrt(covariance[1, 1]))
