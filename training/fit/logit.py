"""The multinomial logit's design matrix, and Newton's method on it."""

import numpy as np
import torch
from scipy import sparse

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.curvature import Curvature
from choicerank.training.fit.problem import Problem
from choicerank.training.models.base import PULL_TERMS, pull_basis
from choicerank.training.objective import Objective, Slope, offsets_of

MAX_CELLS = 40_000_000  # of the design; more sets than this no longer move a linear model
_MAX_STEPS = 60
_LEAST_TREND = 1e-6  # above zero, where the nets that start from it would have no gradient
_STALE_ITERATIONS = 8  # of conjugate gradients, after which their preconditioner is renewed


class Logit:
    """Weights are ordered as numbers, trends, pull, levels. Those that vary are the design's."""

    def __init__(self, problem: Problem, precision: type[np.floating] = np.float64) -> None:
        self._batches = batches = problem.batches
        numbers, _, trends = batches.widths
        self.trends = slice(numbers, numbers + trends)
        self.pull = slice(self.trends.stop, self.trends.stop + PULL_TERMS)
        self.size = self.pull.stop + problem.shape.levels
        places, rows, dense, codes = [], [], [], []
        sample = batches.sample(MAX_CELLS / (sum(batches.widths) + PULL_TERMS), problem.seed)
        for batch in batches.in_order(sample):
            ranks = torch.ones_like(batch.mask) if batch.ranks is None else batch.ranks
            parts = [batch.features.numbers, batch.features.trends, pull_basis(ranks)]
            design, real = torch.cat(parts, -1).numpy().astype(precision), batch.mask.numpy()
            # Only differences within a set matter, and the context's columns become exact zeros.
            dense.append((design - design[:, :1])[real])
            codes.append(batch.features.levels.numpy()[real])
            places.append(batch.places)
            rows.append(batch.rows)
        self._places, self._rows = np.concatenate(places), np.concatenate(rows)
        self._sizes = batches.sizes[self._places]
        wide, dummies = np.concatenate(dense), self._dummies_of(np.concatenate(codes))
        self.varies = np.concatenate([wide.any(0), dummies.sum(0) > 0])
        self._dense = np.ascontiguousarray(wide[:, self.varies[: self.pull.stop]])
        self._dummies = dummies[:, self.varies[self.pull.stop :]]
        self._block: Array | None = None

    def objective(self, among: Array | None = None) -> Objective:
        """Of all sets, or of those that `among` marks among the batches'."""
        targets = self._batches.objective.targets[self._rows].astype(np.float64)
        if among is not None:
            targets *= np.repeat(among[self._places], self._sizes)
        return Objective.of_sizes(targets, self._sizes)

    def slope(self, weights: Array, objective: Objective) -> Slope:
        dense, levels = np.split(weights[self.varies], [self._dense.shape[1]])
        return objective.slope(
            self._dense @ dense.astype(self._dense.dtype) + self._dummies @ levels
        )

    def hessian(self, weights: Array, among: Array) -> Array:
        """Of the negative log-likelihood, in full: for few weights only."""
        dense, levels = np.split(among[self.varies], [self._dense.shape[1]])
        objective = self.objective()
        slope = self.slope(weights, objective)
        parts = self._dense[:, dense], self._dummies[:, levels]
        return Curvature(*parts, slope, objective.offsets).matrix()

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

    def fit(
        self,
        objective: Objective,
        ridge: Array,
        free: Array,
        start: Array | None = None,
        least_gain: float = 1e-5,
    ) -> Array:
        """Projected Newton steps on the `free` weights; trends stay positive."""
        floor = np.full(self.size, -np.inf)
        floor[self.trends] = _LEAST_TREND
        weights = np.maximum(np.zeros(self.size) if start is None else start, floor)
        slope = self.slope(weights, objective)
        for _ in range(_MAX_STEPS if self.varies.any() else 0):
            gradient = self._gradient(slope) + ridge * weights
            moving = free & ~((weights <= floor) & (gradient > 0))
            step = self._step(slope, objective, gradient, ridge + 1e-9, moving)
            before = slope.loss + ridge @ weights**2 / 2
            for halvings in range(20):
                trial = np.maximum(weights - step / 2**halvings, floor)
                slope = self.slope(trial, objective)
                if slope.loss + ridge @ trial**2 / 2 < before:
                    break
            else:
                break
            weights = trial
            if gradient @ step < least_gain:  # and the next step would gain far less
                break
        return weights

    def _step(
        self, slope: Slope, objective: Objective, gradient: Array, ridge: Array, moving: Array
    ) -> Array:
        curvature = Curvature(self._dense, self._dummies, slope, objective.offsets)
        block = curvature.dense_block() if self._block is None else self._block
        step, own = np.zeros(self.size), self.varies
        step[own], iterations = curvature.solve(gradient[own], ridge[own], moving[own], block)
        is_stale = iterations > _STALE_ITERATIONS + len(block) // 10
        self._block = None if is_stale else block
        return step

    def _gradient(self, slope: Slope) -> Array:
        of_dense = slope.gradient.astype(self._dense.dtype) @ self._dense
        gradient = np.zeros(self.size)
        gradient[self.varies] = np.concatenate([of_dense, slope.gradient @ self._dummies])
        return gradient

    def _dummies_of(self, codes: Array) -> sparse.csr_array:
        firsts = np.repeat(codes[offsets_of(self._sizes)[:-1]], self._sizes, axis=0)
        codes = codes[:, (codes != firsts).any(0)]
        starts = np.arange(len(codes) + 1) * codes.shape[1]
        shape = len(codes), self.size - self.pull.stop
        return sparse.csr_array((np.ones(codes.size), codes.ravel(), starts), shape)
