"""How single columns are scaled and cut into ramps, decided from a sample of their values."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.features import HUGE, RAMP
from choicerank.service.scoring.engine.runtime import Array

_WILD = 30  # times the distance from the median that nine values in ten are within


class Scaling(NamedTuple):
    shift: float  # added before a logarithm; 0 for no logarithm
    mean: float
    scale: float
    low: float  # the bounds of the result
    high: float


def wild(values: Array) -> Array:
    """Which values, such as 999999 in a column of 0 and 1, are far beyond nearly all others."""
    distances = np.abs(values - np.median(values))
    if not distances.any():
        return np.zeros(len(values), bool)
    # Values at the median are left out, or the ones of a rarely set flag would count as wild.
    usual = np.quantile(distances[distances > 0], 0.9, method="lower")
    far: Array = distances / _WILD > usual
    return far


def fit_scaling(column: Array, *, plain: bool) -> Scaling:
    """Standardises, and unless `plain`, takes a logarithm first where that lessens the skew.

    Wild values take no part in the fit, and count as the furthest of the others.
    """
    is_wild = wild(column)
    tame = column[~is_wild]
    shift = 0.0 if plain else _log_shift(tame)
    straight = np.log(tame + shift) if shift else tame
    mean = straight.mean()
    varies = np.ptp(straight) > 1e-10 * abs(mean) + 1 / HUGE
    scale = 1 / straight.std() if varies else 1.0
    limit = 100.0 if plain else 6.0  # standard deviations
    low, high = -limit, limit
    if (column[is_wild] < tame.min()).any():
        low = max(low, (straight.min() - mean) * scale)
    if (column[is_wild] > tame.max()).any():
        high = min(high, (straight.max() - mean) * scale)
    return Scaling(shift, mean, scale, low, high)


def fit_ramps(columns: dict[int, Array], pieces: int, *, least_values: int) -> Array:
    """For each column, a rise of one between neighbouring quantiles."""
    ramps = []
    for source, column in columns.items():
        values = column.astype(np.float64).round(5)
        knots = np.unique(np.quantile(values, np.linspace(0, 1, pieces + 1)))
        if len(np.unique(values)) >= least_values:
            ramps += [(source, 1 / (b - a), -0.5 - a / (b - a)) for a, b in pairwise(knots)]
    return np.array(ramps, RAMP)


def _log_shift(column: Array) -> float:
    if column.min() < 0 or len(np.unique(column)) <= 5 or np.ptp(column) < 1e-6 * column.max():
        return 0.0
    shift = float(np.quantile(column[column > 0], 0.25)) * (0.1 if column.min() > 0 else 1)
    return shift if _skew(column) > max(0.5, abs(_skew(np.log(column + shift)))) else 0.0


def _skew(values: Array) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))
