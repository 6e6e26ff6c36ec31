"""The geometry of the report's line charts; `report.html` turns it into SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.report.evidence import Calibration

_MAX_POINTS = 60  # of one line, which keeps a long training run's report small
_BINS = 10
_SLOTS = 2000


class Line(NamedTuple):
    name: str
    style: str  # CSS classes
    x: Sequence[float] | Array
    y: Sequence[float] | Array


class Axis(NamedTuple):
    ticks: list[float]

    def place(self, values: Array) -> Array:
        """From 0 at the first tick to 1 at the last."""
        return (values - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Chart:
    """Lines on round axes, in pixels from the plot's top left corner."""

    def __init__(self, lines: Sequence[Line], width: int, height: int, *, steps: bool) -> None:
        self.width, self.height = width, height
        kept = [_thinned(line) for line in lines]
        points = np.concatenate(kept)
        x, y = _axis(points[:, 0], whole=steps), _axis(points[:, 1], whole=False)
        self.x_ticks = list(zip(x.ticks, x.place(np.array(x.ticks)) * width, strict=True))
        self.y_ticks = list(zip(y.ticks, (1 - y.place(np.array(y.ticks))) * height, strict=True))
        self.lines = []
        for line, each in zip(lines, kept, strict=True):
            across, down = x.place(each[:, 0]) * width, (1 - y.place(each[:, 1])) * height
            path = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across, down, strict=True))
            self.lines.append((line, path))


class Reliability(NamedTuple):
    predicted: Array
    chosen: Array
    error: float  # the share of all choices that the bins expect in the wrong place


def reliability(calibration: Calibration) -> Reliability:
    """Bins that each expect as many choices. Bins of equal rows would show only the long tail."""
    predicted = calibration.predicted
    weight = np.ones(len(predicted)) if calibration.weight is None else calibration.weight
    # Narrow slots first, merged into bins afterwards: millions of rows then need no sort.
    slots = (np.sqrt(predicted) * _SLOTS).astype(int)
    sums = [
        np.bincount(slots, x) for x in (weight, weight * predicted, weight * calibration.chosen)
    ]
    before = (np.cumsum(sums[1]) - sums[1]) / sums[1].sum()
    bins = np.minimum(before * _BINS, _BINS - 1).astype(int)
    rows, forecast, found = (np.bincount(bins, each) for each in sums)
    used = rows > 0
    error = np.abs(forecast - found).sum() / 2 / forecast.sum()
    return Reliability(forecast[used] / rows[used], found[used] / rows[used], float(error))


def _thinned(line: Line) -> Array:
    points = np.column_stack([line.x, line.y]).astype(float)
    points = points[np.isfinite(points).all(1)]
    if len(points) <= _MAX_POINTS:
        return points
    evenly = np.linspace(0, len(points) - 1, _MAX_POINTS).round().astype(int)
    return points[np.union1d(evenly, points[:, 1].argmin())]


def _axis(values: Array, *, whole: bool) -> Axis:
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    rough = max((high - low) / 5, 1 if whole else 1e-4)
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(decade * each for each in (1, 2, 5, 10) if decade * each >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return Axis([step * at for at in range(first, last + 1)])
