"""The multinomial logit's likelihood, and Newton's method on it."""

import numpy as np
import torch
from scipy import sparse

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.batches import log_softmax
from choicerank.training.fit.curvature import Curvature
from choicerank.training.fit.problem import Problem
from choicerank.training.models.base import PULL_TERMS, pull_basis

MAX_CELLS = 40_000_000  # of the design; more sets than this no longer move a linear model
_MAX_STEPS = 60
_LEAST_TREND = 1e-6  # above zero, where the nets that start from it would have no gradient


class Logit:
    """Weights are ordered as numbers, trends, pull, levels."""

    def __init__(self, problem: Problem) -> None:
        batches, levels = problem.batches, problem.shape.levels
        numbers, _, trends = batches.widths
        order = np.random.default_rng(problem.seed).permutation(len(batches.sets))
        cells = np.cumsum(batches.sizes[order]) * (sum(batches.widths) + PULL_TERMS)
        places, dense, codes, counts = [], [], [], []
        for batch in batches.in_order(order[cells <= MAX_CELLS]):
            ranks = torch.ones_like(batch.counts) if batch.ranks is None else batch.ranks
            design = torch.cat(
                [batch.features.numbers, batch.features.trends, pull_basis(ranks)], -1
            )
            # Only differences within a set matter, and the context's columns become exact zeros.
            dense.append((design.double() - design[:, :1])[batch.mask].numpy())
            codes.append(batch.features.levels[batch.mask].numpy())
            counts.append(batch.counts[batch.mask].numpy())
            places.append(batch.places)
        self.places = np.concatenate(places)
        self.counts = np.concatenate(counts).astype(np.float64)
        self.sizes = batches.sizes[self.places]
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        self.trends = slice(numbers, numbers + trends)
        self.pull = slice(self.trends.stop, self.trends.stop + PULL_TERMS)
        self.size = self.pull.stop + levels
        rows = len(self.counts)
        code = np.concatenate(codes)
        code = code[:, (code != np.repeat(code[self.offsets[:-1]], self.sizes, axis=0)).any(0)]
        dummies = sparse.csr_array(
            (np.ones(code.size), code.ravel(), np.arange(rows + 1) * code.shape[1]), (rows, levels)
        )
        wide = np.concatenate(dense)
        self.varies = np.concatenate([wide.any(0), dummies.sum(0) > 0])
        self._dense = np.ascontiguousarray(wide[:, self.varies[: self.pull.stop]])
        self._dummies = dummies[:, self.varies[self.pull.stop :]]

    def log_probabilities(self, weights: Array) -> Array:
        dense, levels = np.split(weights[self.varies], [self._dense.shape[1]])
        return log_softmax(self._dense @ dense + self._dummies @ levels, self.offsets)

    def independent(self, candidates: Array) -> Array:
        """Marks each of these weights whose column the earlier ones do not determine."""
        hessian = self.hessian(np.zeros(self.size), candidates)
        factor, kept = np.zeros_like(hessian), np.zeros(self.size, bool)
        # A Cholesky factorisation that skips zero pivots.
        for at, weight in enumerate(np.flatnonzero(candidates)):
            left = hessian[at:, at] - factor[at:, :at] @ factor[at, :at]
            if left[0] > 1e-9 * max(hessian[at, at], 1):
                factor[at:, at], kept[weight] = left / np.sqrt(left[0]), True
        return kept

    def counts_in(self, chosen: Array) -> Array:
        """The choices of the sets that `chosen` marks among all of the batches', and no others."""
        return self.counts * np.repeat(chosen[self.places], self.sizes)

    def hessian(self, weights: Array, among: Array) -> Array:
        """Of the negative log-likelihood, in full: for few weights only."""
        return self._curvature(weights, self.counts, among).matrix()

    def _curvature(self, weights: Array, counts: Array, among: Array) -> Curvature:
        dense, levels = np.split(among[self.varies], [self._dense.shape[1]])
        return Curvature(
            self._dense if dense.all() else self._dense[:, dense],
            self._dummies if levels.all() else self._dummies[:, levels],
            np.exp(self.log_probabilities(weights)),
            np.add.reduceat(counts, self.offsets[:-1]),
            self.offsets,
        )

    def _gradient(self, weights: Array, counts: Array) -> Array:
        totals = np.repeat(np.add.reduceat(counts, self.offsets[:-1]), self.sizes)
        residual = np.exp(self.log_probabilities(weights)) * totals - counts
        gradient = np.zeros(self.size)
        gradient[self.varies] = np.concatenate([residual @ self._dense, residual @ self._dummies])
        return gradient

    def fit(self, counts: Array, ridge: Array, free: Array, start: Array | None = None) -> Array:
        """Projected Newton steps on the `free` weights; trends stay positive."""
        floor = np.full(self.size, -np.inf)
        floor[self.trends] = _LEAST_TREND
        weights = np.maximum(np.zeros(self.size) if start is None else start, floor)

        def loss(at: Array) -> float:
            return float(ridge @ at**2 / 2 - counts @ self.log_probabilities(at))

        for _ in range(_MAX_STEPS):
            gradient = self._gradient(weights, counts) + ridge * weights
            moving = free & ~((weights <= floor) & (gradient > 0))
            step = np.zeros(self.size)
            step[moving] = self._curvature(weights, counts, moving).solve(
                gradient[moving], ridge[moving] + 1e-9
            )
            before, gain = loss(weights), gradient @ step
            trials = (np.maximum(weights - step / 2**halvings, floor) for halvings in range(30))
            better = next((trial for trial in trials if loss(trial) < before), None)
            if better is None:
                break
            weights = better
            if gain < 1e-3:  # so near the optimum, a step leaves a thousandth of what it gains
                break
        return weights
