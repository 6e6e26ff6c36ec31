"""Percentile bootstrap intervals for weighted means over choice sets."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from choicerank.service.scoring.engine.runtime import Array

Key = TypeVar("Key", bound=Hashable)

DRAWS = 2000
_MAX_UNITS = 5000
_DRAWS_A_BATCH = 100


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def bootstrap(
    values: Mapping[Key, Array],
    weight: Array,
    clusters: Array | None = None,
    *,
    draws: int = DRAWS,
    seed: int = 0,
) -> dict[Key, Array]:
    """The weighted mean of each by-set array: first as measured, then in each resample.

    All arrays share the resamples, so a difference or ratio of two results is paired. Sets with
    one cluster code are drawn together.
    """
    random = np.random.default_rng(seed)
    units = np.arange(len(weight)) if clusters is None else np.unique_inverse(clusters)[1]
    count = units.max() + 1
    if count > _MAX_UNITS:
        # Sums of independent units are independent units: the variance stays, the cost is capped.
        units, count = random.permutation(count)[units] % _MAX_UNITS, _MAX_UNITS
    columns = [weight, *(weight * each for each in values.values())]
    totals = np.stack([np.bincount(units, column) for column in columns], axis=1)
    sums = [totals.sum(0, keepdims=True)]
    for done in range(0, draws, _DRAWS_A_BATCH):
        drawn = random.integers(count, size=(min(_DRAWS_A_BATCH, draws - done), count))
        sums.append(np.stack([np.bincount(row, minlength=count) for row in drawn]) @ totals)
    weights, *weighted = np.concatenate(sums).T
    return {key: each / weights for key, each in zip(values, weighted, strict=True)}


def interval(means: Array, level: float = 0.95) -> Interval:
    """From a result of `bootstrap`, or from any elementwise function of several."""
    low, high = np.quantile(means[1:], [(1 - level) / 2, (1 + level) / 2])
    return Interval(float(means[0]), float(low), float(high))
