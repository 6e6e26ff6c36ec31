"""A loaded model: the matrix of a choice set in, its probabilities out.

The features stage is shared by a release's models. Each model then gives scores, which are
log-probabilities up to a constant.
"""

from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.engine.runtime import Array, Stage
from choicerank.service.scoring.errors import LimitError
from choicerank.service.scoring.release.manifest import ModelEntry, Runtime

PROBABILITY_FLOOR = 1e-9  # rounding or interference can take a solver's answer to zero
_TIE = 1e-5  # scores this close differ by rounding alone
_CELLS_A_BLOCK = 220_000  # a block's activations stay in the processor's cache
_ROWS_A_BATCH = 2048
_PAIRS_A_BATCH = 65_536


class Scored(NamedTuple):
    probabilities: Array
    network_seconds: float
    solver_seconds: float


def softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True), dtype=np.float64)
    weights /= weights.sum(-1, keepdims=True)
    return weights


def levelled(scores: Array) -> Array:
    """Makes near ties exact: a runtime rounds identical offers by their place in the list."""
    ordered = scores.copy()
    ordered.sort()
    close = ordered[:, 1:] - ordered[:, :-1] < _TIE
    if not np.count_nonzero(close):
        return scores
    firsts = np.zeros(scores.shape, int)
    firsts[:, 1:] = np.maximum.accumulate(~close * np.arange(1, scores.shape[1]), 1)
    sets, tied = np.arange(len(scores))[:, None], np.empty_like(scores)
    tied[sets, scores.argsort()] = ordered[sets, firsts]
    return tied


class Model:
    """Safe to call from several threads; the graphs run without the interpreter lock."""

    def __init__(
        self,
        name: str,
        entry: ModelEntry,
        runtime: Runtime,
        features: Stage,
        stages: dict[str, Stage],
        prices: PriceLimits | None = None,
    ) -> None:
        self.name = name
        self.entry = entry
        self.runtime = runtime
        self.max_alternatives = entry.max_alternatives
        self.features = features
        self.stages = stages
        self.prices = prices

    def score(self, matrix: Array) -> Scored:
        """One set, `[alternative, column]`."""
        probabilities, *seconds = self.score_batch(matrix[None])
        return Scored(probabilities[0], *seconds)

    def score_batch(self, matrices: Array) -> Scored:
        """A few sets of one size, `[set, alternative, column]`, in one run of the graphs."""
        size, started = matrices.shape[1], perf_counter()
        if not size:
            return Scored(np.empty(matrices.shape[:2]), 0.0, 0.0)
        if self.max_alternatives and size > self.max_alternatives:
            limit = f"{self.name} takes at most {self.max_alternatives}, not {size}"
            raise LimitError(limit, "alternatives")
        if self.prices and self.prices.impossible(matrices).any():
            return self._score_without_impossible_prices(matrices, self.prices)
        scores, solver_seconds = self.scores(self.features(matrices))
        if self.prices:
            scores = scores - self.prices.penalties(matrices)
        probabilities = softmax(levelled(scores))
        return Scored(probabilities, perf_counter() - started - solver_seconds, solver_seconds)

    def score_sets(self, matrices: Array) -> Array:
        """Any number of sets of one size."""
        step = max(1, self._sets_a_batch(matrices.shape[1]))
        batches = (matrices[start : start + step] for start in range(0, len(matrices), step))
        return np.concatenate([self.score_batch(batch).probabilities for batch in batches])

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        """Scores `[set, alternative]`, and the seconds spent in a solver."""
        return self.stages["network"](*features)[0], 0.0

    def _score_without_impossible_prices(self, matrices: Array, prices: PriceLimits) -> Scored:
        """Such offers get no share, and are no rivals. A set of nothing else has gaps instead."""
        probabilities, seconds = np.zeros(matrices.shape[:2]), np.zeros(2)
        for matrix, shares in zip(matrices.copy(), probabilities, strict=True):
            kept = ~prices.impossible(matrix)
            if not kept.any():
                matrix[:, prices.column], kept = np.nan, ~kept
            shares[kept], *spent = self.score(matrix[kept])
            seconds += spent
        return Scored(probabilities, *seconds.tolist())

    def _sets_a_batch(self, size: int) -> int:
        return min(_ROWS_A_BATCH // size, _PAIRS_A_BATCH // size**2)


class PairModel(Model):
    """Compares every pair of alternatives, then solves for the dynamics that this defines."""

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        tilt, utility, left, right = self.stages["network"](*features)
        pairs = self.compare(left, right)
        started = perf_counter()
        solved = self.solve(pairs, utility)
        return solved + tilt, perf_counter() - started

    def solve(self, pairs: Array, utility: Array) -> Array:
        (solved,) = self.stages["solver"](pairs, utility)
        return log_stationary(solved) if self.entry.solver == "linear_solve" else solved

    def compare(self, left: Array, right: Array) -> Array:
        """Sides `[member, width, set, alternative]` to `[output, set, i, j]`, block by block."""
        compare = self.stages["pairs"]
        members, width, sets, size = left.shape
        rows = max(1, _CELLS_A_BLOCK // (members * size * width))
        if rows >= sets * size:
            return compare(left, right)[0]
        # Blocks are copied out at once: each one kept would pin the freed memory around it.
        outputs = 1 if self.entry.solver == "linear_solve" else 2
        pairs, step = np.empty((outputs, sets, size, size), left.dtype), max(1, rows // size)
        for chosen in (slice(at, at + step) for at in range(0, sets, step)):
            others = np.ascontiguousarray(right[:, :, chosen])
            for block in (slice(at, at + rows) for at in range(0, size, rows)):
                (pairs[:, chosen, block],) = compare(left[:, :, chosen, block], others)
        return pairs


def log_stationary(rates: Array) -> Array:
    """Of chains `[set, i, j]`, which it overwrites. Standard ONNX has no solve; LAPACK does."""
    sets, size = rates.shape[:2]
    rates.reshape(sets, -1)[:, :: size + 1] -= rates.sum(-1)
    totals = np.zeros(size)
    rates[:, :, -1] = totals[-1] = 1
    return np.log(np.maximum(np.linalg.solve(rates.mT, totals), PROBABILITY_FLOOR))


class Blend(Model):
    """A weighted sum of its members' scores."""

    def __init__(self, name: str, entry: ModelEntry, features: Stage, members: list[Model]) -> None:
        super().__init__(name, entry, "onnx", features, {}, members[0].prices)
        self._members = [(member, entry.members[member.name]) for member in members]

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        total, solver_seconds = np.zeros(features[0].shape[:2]), 0.0
        for member, weight in self._members:
            scores, seconds = member.scores(features)
            total += weight * scores
            solver_seconds += seconds
        return total, solver_seconds
