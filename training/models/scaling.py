"""Transforms of single columns, fitted to a sample `[row, column]`."""

from itertools import pairwise

import numpy as np
import torch
from scipy.stats import skew
from torch import Tensor, nn

from choicerank.service.scoring.engine.runtime import Array

_WILD = 30  # times the distance from the median that nine values in ten are within
HUGE = 1e30  # sums and squares of it stay finite


def wild(values: Array) -> Array:
    """Which values, such as 999999 in a column of 0 and 1, are far beyond nearly all others."""
    distances = np.abs(values - np.median(values))
    if not distances.any():
        return np.zeros(len(values), bool)
    # Values at the median are left out, or the ones of a rarely set flag would count as wild.
    usual = np.quantile(distances[distances > 0], 0.9, method="lower")
    far: Array = distances / _WILD > usual
    return far


class Scaler(nn.Module):
    """Standardises columns, after a logarithm where that makes a positive one less skewed.

    Wild values take no part in the fit, and count as the furthest of the others.
    """

    def __init__(self, sample: Tensor, *, published: bool) -> None:
        super().__init__()
        fits = np.array([_fit(column, published) for column in sample.T.numpy()]).reshape(-1, 5)
        self.shift, self.mean, self.scale, self.low, self.high = torch.from_numpy(fits.T.copy())
        self.logged = self.shift > 0
        self.any_logged = bool(self.logged.any())

    def forward(self, x: Tensor) -> Tensor:
        return self.unbounded(x).maximum(self.low).minimum(self.high)

    def unbounded(self, x: Tensor) -> Tensor:
        if self.any_logged:
            x = torch.where(self.logged, (x.clamp(0, HUGE) + self.shift).log(), x)
        return (x - self.mean) * self.scale


def _fit(column: Array, published: bool) -> tuple[float, float, float, float, float]:
    """The shift before a logarithm, the mean, the scale, and the bounds of the result."""
    is_wild = wild(column)
    tame = column[~is_wild]
    shift = 0.0 if published else _log_shift(tame)
    straight = np.log(tame + shift) if shift else tame
    mean = straight.mean()
    varies = np.ptp(straight) > 1e-10 * abs(mean) + 1 / HUGE
    scale = 1 / straight.std() if varies else 1.0
    limit = 100.0 if published else 6.0  # standard deviations
    low, high = -limit, limit
    if (column[is_wild] < tame.min()).any():
        low = max(low, (straight.min() - mean) * scale)
    if (column[is_wild] > tame.max()).any():
        high = min(high, (straight.max() - mean) * scale)
    return shift, mean, scale, low, high


def _log_shift(column: np.ndarray) -> float:
    """What to add before the logarithm, or 0 for no logarithm."""
    if column.min() < 0 or len(np.unique(column)) <= 5 or np.ptp(column) < 1e-6 * column.max():
        return 0.0
    shift = float(np.quantile(column[column > 0], 0.25)) * (0.1 if column.min() > 0 else 1)
    return shift if skew(column) > max(0.5, abs(skew(np.log(column + shift)))) else 0.0


class Ramps(nn.Module):
    """A spline basis: for each column, a rise of one between neighbouring quantiles."""

    def __init__(self, sample: Tensor, pieces: int, *, least_values: int) -> None:
        super().__init__()
        ramps = []
        for at, column in enumerate(sample.T.numpy().round(6)):
            knots = np.unique(np.quantile(column, np.linspace(0, 1, pieces + 1)))
            if len(np.unique(column)) >= least_values:
                ramps += [(at, low, high) for low, high in pairwise(knots)]
        self.slope = sample.new_zeros(sample.shape[1], len(ramps))
        self.offset = sample.new_zeros(len(ramps))
        for k, (at, low, high) in enumerate(ramps):
            self.slope[at, k], self.offset[k] = 1 / (high - low), -0.5 - low / (high - low)

    def forward(self, x: Tensor) -> Tensor:
        return (
            (x @ self.slope + self.offset).clamp(-0.5, 0.5) if self.offset.numel() else x[..., :0]
        )
