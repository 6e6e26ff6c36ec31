"""Transforms of single columns, fitted to a sample `[row, column]`."""

from itertools import pairwise

import numpy as np
import torch
from scipy.stats import skew
from torch import Tensor, nn

HUGE = 1e30  # sums and squares of it stay finite


class Scaler(nn.Module):
    """Standardises columns, after a logarithm where that makes a positive one less skewed."""

    def __init__(self, sample: Tensor, *, published: bool) -> None:
        super().__init__()
        shifts = [0.0 if published else _log_shift(column) for column in sample.T.numpy()]
        self.shift = torch.tensor(shifts, dtype=torch.float64)
        self.logged = self.shift > 0
        self.any_logged = any(shifts)
        self.limit = 100.0 if published else 6.0  # standard deviations
        straightened = self._straightened(sample).numpy()
        mean, deviation = straightened.mean(0), straightened.std(0)
        varies = np.ptp(straightened, axis=0) > 1e-10 * abs(mean) + 1 / HUGE
        self.scale = torch.from_numpy(1 / np.where(varies, deviation, 1))
        self.mean = torch.from_numpy(mean)

    def forward(self, x: Tensor) -> Tensor:
        return ((self._straightened(x) - self.mean) * self.scale).clamp(-self.limit, self.limit)

    def _straightened(self, x: Tensor) -> Tensor:
        if not self.any_logged:
            return x
        return torch.where(self.logged, (x.clamp(0, HUGE) + self.shift).log(), x)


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
