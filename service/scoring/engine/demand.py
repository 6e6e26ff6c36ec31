"""Whether a search books at all: a nested logit above the models' shares.

    conversion = σ(g + λ·log Σ_r w_r·exp(v_r))

v is an offer's appeal, which falls with its price, and v_r the r-th highest. w is the pull of each
place, and g is what the context and the offers' other features make of the market. No term rises
with a price, so neither can conversion.
"""

import io
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array

DEMAND_FILE = "demand.npz"


class Demand(NamedTuple):
    """Numbers and levels have two columns of weights: for an offer's v, and for its part of g."""

    numbers: Array
    levels: Array
    trends: Array  # for v alone, and none is negative
    constants: Array  # g's intercept, and λ
    pull: Array  # w, for places 1, 2, ...; empty where training knew no positions

    def terms(self, features: Sequence[Array]) -> Array:
        """`[set, alternative, (v, g)]`. A set's g is the mean of its offers'."""
        numbers, levels, trends = features
        return _with_the_rest(numbers @ self.numbers, levels, trends, *self[1:4])

    def dump(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **self._asdict())
        return file.getvalue()

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls(**np.load(io.BytesIO(content), allow_pickle=False))


@kernel
def _with_the_rest(
    sums: Array, levels: Array, trends: Array, of_levels: Array, of_trends: Array, constants: Array
) -> Array:
    terms = np.empty(sums.shape)
    for at in range(sums.shape[0]):
        for row in range(sums.shape[1]):
            appeal, market = np.float64(sums[at, row, 0]), sums[at, row, 1] + constants[0]
            for level in levels[at, row]:
                appeal, market = appeal + of_levels[level, 0], market + of_levels[level, 1]
            for column in range(trends.shape[2]):
                appeal += of_trends[column] * trends[at, row, column]
            terms[at, row, 0], terms[at, row, 1] = appeal, market
    return terms


@kernel
def pull_at(pull: Array, place: int) -> float:
    """Places from 0. Past those that training saw, the last one's holds."""
    return float(pull[min(place, len(pull) - 1)]) if len(pull) else 1.0


@kernel
def inclusive_value(rising_appeals: Array, pull: Array, shown: int) -> float:
    """log Σ_r w_r·exp(v_r) over so many places."""
    highest, total = rising_appeals[-1], 0.0
    for place in range(shown):
        total += pull_at(pull, place) * np.exp(rising_appeals[-1 - place] - highest)
    return float(highest + np.log(total))


@kernel
def attention(probabilities: Array, order: Array, pull: Array) -> float:
    """The shares of a page's offers, each times the pull of its place."""
    total = 0.0
    for place, row in enumerate(order):
        total += pull_at(pull, place) * probabilities[row]
    return total
