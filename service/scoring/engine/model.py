"""A loaded model: the matrix of a choice set in, its probabilities out.

The features stage is shared by a release's models. Each model then gives scores, which are
log-probabilities up to a constant.
"""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.demand import Demand
from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.engine.runtime import Array, Runtime, Stage
from choicerank.service.scoring.errors import LimitError
from choicerank.service.scoring.release.manifest import ModelEntry

PROBABILITY_FLOOR = 1e-9  # rounding or interference can take a solver's answer to zero
_TIE = 1e-5  # scores this close differ by rounding alone
_ROWS_A_BATCH = 2048
_PAIRS_A_BATCH = 65_536


class Scored(NamedTuple):
    probabilities: Array
    network_seconds: float
    solver_seconds: float
    demand: Array | None = None  # each offer's terms, if the release has a model of demand

    def of_set(self, at: int) -> "Scored":
        demand = None if self.demand is None else self.demand[at]
        return Scored(self.probabilities[at], self.network_seconds, self.solver_seconds, demand)


def softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True), dtype=np.float64)
    weights /= weights.sum(-1, keepdims=True)
    return weights


@kernel
def _levelled_softmax(scores: Array, order: Array) -> Array:
    """Makes near ties exact: a runtime rounds identical offers by their place in the list."""
    shares = np.empty(scores.shape)
    for at in range(len(scores)):
        highest, previous, weight, total = scores[at, order[at, -1]], -np.inf, 0.0, 0.0
        for place in order[at]:
            if not scores[at, place] - previous < _TIE:
                weight = np.exp(scores[at, place] - highest)
            shares[at, place], previous, total = weight, scores[at, place], total + weight
        for place in order[at]:
            shares[at, place] /= total
    return shares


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
        demand: Demand | None = None,
    ) -> None:
        self.name = name
        self.entry = entry
        self.runtime = runtime
        self.max_alternatives = entry.max_alternatives
        self.features = features
        self.stages = stages
        self.prices = prices
        self.demand = demand

    @property
    def compares_pairs(self) -> bool:
        """Whether its cost grows with the square of a set's size."""
        return self.entry.form == "pairs" or self.entry.has_attention

    def parts(self) -> list["Model"]:
        return [self]

    def score(self, matrix: Array) -> Scored:
        """One set, `[alternative, column]`."""
        return self.score_batch(matrix[None]).of_set(0)

    def score_batch(self, matrices: Array) -> Scored:
        """A few sets of one size, `[set, alternative, column]`, in one run of the graphs."""
        size, started = matrices.shape[1], perf_counter()
        if not size:
            return self._blank(matrices)
        if self.max_alternatives and size > self.max_alternatives:
            limit = f"{self.name} takes at most {self.max_alternatives}, not {size}"
            raise LimitError(limit, "alternatives")
        if self.prices and self.prices.any_impossible(matrices):
            return self._score_without_impossible_prices(matrices, self.prices)
        features = self.features(matrices)
        scores, solver_seconds = self.scores(features)
        scores = scores.astype(np.float64, copy=False)
        if self.prices:
            self.prices.penalise(scores, matrices)
        probabilities = _levelled_softmax(scores, scores.argsort())
        terms = self.demand.terms(features) if self.demand else None
        seconds = perf_counter() - started - solver_seconds
        return Scored(probabilities, seconds, solver_seconds, terms)

    def score_sets(self, matrices: Array) -> Array:
        """The probabilities of any number of sets of one size."""
        return np.concatenate([each.probabilities for each in self.in_batches(matrices)])

    def in_batches(self, matrices: Array) -> Iterator[Scored]:
        step = max(1, self._sets_a_batch(matrices.shape[1]))
        return (self.score_batch(matrices[at : at + step]) for at in range(0, len(matrices), step))

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        """Scores `[set, alternative]`, and the seconds spent in a solver."""
        return self.stages["network"](*features)[0], 0.0

    def _score_without_impossible_prices(self, matrices: Array, prices: PriceLimits) -> Scored:
        """Such offers get no share, and are no rivals. A set of nothing else has gaps instead."""
        probabilities, network_seconds, solver_seconds, terms = self._blank(matrices)
        for at, matrix in enumerate(matrices.copy()):
            kept = ~prices.impossible(matrix)
            if not kept.any():
                matrix[:, prices.column], kept = np.nan, ~kept
            scored = self.score(matrix[kept])
            probabilities[at, kept] = scored.probabilities
            network_seconds += scored.network_seconds
            solver_seconds += scored.solver_seconds
            if terms is not None and scored.demand is not None:
                terms[at], terms[at, kept] = (-np.inf, scored.demand[:, 1].mean()), scored.demand
        return Scored(probabilities, network_seconds, solver_seconds, terms)

    def _blank(self, matrices: Array) -> Scored:
        terms = np.zeros((*matrices.shape[:2], 2)) if self.demand else None
        return Scored(np.zeros(matrices.shape[:2]), 0.0, 0.0, terms)

    def _sets_a_batch(self, size: int) -> int:
        by_pairs = any(each.compares_pairs for each in self.parts())
        return min(_ROWS_A_BATCH // size, _PAIRS_A_BATCH // size ** (1 + by_pairs))
