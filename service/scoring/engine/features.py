"""From the input matrix to what every model reads. Training and serving run this same code.

The numbers come in this order: scaled values, flags of gaps, waves, lists' flags, each offer's
standing in its set, and ramps. Arithmetic is in float64, and results are rounded to float32.
"""

import io
from typing import NamedTuple, Self

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array

HUGE = 1e30  # sums and squares of it stay finite
STANDINGS = 3  # columns for each value that is compared with the rest of its set
_VARIANCE_FLOOR = 0.01  # so that a set of near ties does not turn a cent into a deviation

# A column, less another if `minus` is not -1, after a logarithm if `shift` is not 0.
SCALED = np.dtype(
    [("column", "i8"), ("minus", "i8")]
    + [(name, "f8") for name in ("shift", "mean", "scale", "low", "high")]
    + [("direction", "f8"), ("has_tail", "i8")]  # of a monotone column
)
WAVE = np.dtype([("column", "i8"), ("frequency", "f8"), ("phase", "f8")])
RAMP = np.dtype([("source", "i8"), ("slope", "f8"), ("offset", "f8")])
CATEGORY = np.dtype([("column", "i8"), ("first_level", "i8")])


class Transform(NamedTuple):
    """What training decided, as tables that the kernel reads."""

    fills: Array  # for a gap in each column of the matrix
    scaled: Array  # SCALED
    flagged: Array  # the columns whose gaps get a flag
    waves: Array  # WAVE
    copied: Array  # the columns of lists
    compared: Array  # the places in `scaled` of the values that get standings
    ramps: Array  # RAMP, of `scaled`
    monotone: Array  # SCALED
    trend_ramps: Array  # RAMP, of the monotone values' standings
    categories: Array  # CATEGORY

    def of_sets(self, matrices: Array) -> tuple[Array, Array, Array]:
        """Of sets of one size. Each result is `[set, alternative, column]`."""
        return _of_equal_sets(matrices, *self)

    def of_rows(self, matrix: Array, offsets: Array) -> tuple[Array, Array, Array]:
        """Of sets of any sizes, one after another. Each result is `[row, column]`."""
        return _of_rows(matrix, offsets, *self)

    def dump(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **self._asdict())
        return file.getvalue()

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls(**np.load(io.BytesIO(content), allow_pickle=False))


@kernel
def _of_equal_sets(matrices: Array, *tables: Array) -> tuple[Array, Array, Array]:
    sets, size, width = matrices.shape
    rows = np.ascontiguousarray(matrices).reshape(sets * size, width)
    numbers, levels, trends = _of_rows(rows, np.arange(sets + 1) * size, *tables)
    return (
        numbers.reshape(sets, size, numbers.shape[1]),
        levels.reshape(sets, size, levels.shape[1]),
        trends.reshape(sets, size, trends.shape[1]),
    )


@kernel
def _of_rows(
    matrix: Array,
    offsets: Array,
    fills: Array,
    scaled: Array,
    flagged: Array,
    waves: Array,
    copied: Array,
    compared: Array,
    ramps: Array,
    monotone: Array,
    trend_ramps: Array,
    categories: Array,
) -> tuple[Array, Array, Array]:
    """The numbers, the levels, and the trends of the monotone features."""
    first_standing = len(scaled) + len(flagged) + len(waves) + len(copied)
    first_ramp = first_standing + STANDINGS * len(compared)
    numbers = np.zeros((len(matrix), max(1, first_ramp + len(ramps))), np.float32)
    levels = np.empty((len(matrix), len(categories)), np.int64)
    trends = np.empty((len(matrix), len(monotone) + len(trend_ramps)), np.float32)
    for at in range(len(offsets) - 1):
        start, stop = offsets[at], offsets[at + 1]
        rows, out = matrix[start:stop], numbers[start:stop]
        values = _scale(rows, fills, scaled)
        _write_plain(out, rows, values, fills, flagged, waves, copied)
        _write_standings(out, first_standing, values, compared)
        _write_ramps(out, first_ramp, values, ramps)
        _write_trends(trends[start:stop], _scale(rows, fills, monotone), trend_ramps)
    for row in range(len(matrix)):
        for at, category in enumerate(categories):
            levels[row, at] = category.first_level + int(matrix[row, category.column])
    return numbers, levels, trends


@kernel
def _filled(value: float, fill: float) -> float:
    return fill if np.isnan(value) else min(max(value, -HUGE), HUGE)


@kernel
def _scale(rows: Array, fills: Array, scaled: Array) -> Array:
    values = np.empty((len(rows), len(scaled)))
    for at, each in enumerate(scaled):
        previous, result = np.nan, 0.0
        for row in range(len(rows)):
            raw = _filled(rows[row, each.column], fills[each.column])
            if each.minus >= 0:
                raw -= _filled(rows[row, each.minus], fills[each.minus])
            if raw != previous:  # the context repeats, and a logarithm is slow
                straight = np.log(max(raw, 0.0) + each.shift) if each.shift else raw
                unbounded = (straight - each.mean) * each.scale
                previous, result = raw, min(max(unbounded, each.low), each.high)
                if each.has_tail and result != unbounded:
                    result += np.copysign(np.log1p(abs(unbounded - result)), unbounded - result)
            values[row, at] = result * each.direction
    return values


@kernel
def _write_plain(
    out: Array,
    rows: Array,
    values: Array,
    fills: Array,
    flagged: Array,
    waves: Array,
    copied: Array,
) -> None:
    first_wave = values.shape[1] + len(flagged)
    for row in range(len(rows)):
        for at in range(values.shape[1]):
            out[row, at] = values[row, at]
        for at, column in enumerate(flagged, values.shape[1]):
            out[row, at] = np.isnan(rows[row, column])
        for at, wave in enumerate(waves, first_wave):
            raw = rows[row, wave.column]
            if row and raw == rows[row - 1, wave.column]:
                out[row, at] = out[row - 1, at]
            else:
                out[row, at] = np.sin(
                    _filled(raw, fills[wave.column]) * wave.frequency + wave.phase
                )
        for at, column in enumerate(copied, first_wave + len(waves)):
            out[row, at] = rows[row, column]


@kernel
def _write_standings(out: Array, first: int, values: Array, compared: Array) -> None:
    """A value's z-score in its set, and its squashed distances from the lowest and highest."""
    size, count = len(values), len(compared)
    for at, source in enumerate(compared):
        total, squares, lowest, highest = 0.0, 0.0, np.inf, -np.inf
        for row in range(size):
            value = values[row, source]
            total, squares = total + value, squares + value * value
            lowest, highest = min(lowest, value), max(highest, value)
        mean = total / size
        precision = 1 / np.sqrt(squares / size - mean * mean + _VARIANCE_FLOOR)
        for row in range(size):
            value = values[row, source]
            above, below = value - lowest, highest - value
            out[row, first + at] = (value - mean) * precision
            out[row, first + count + at] = 3 * above / (above + 1)
            out[row, first + 2 * count + at] = 3 * below / (below + 1)


@kernel
def _write_ramps(out: Array, first: int, values: Array, ramps: Array) -> None:
    """A spline basis: each ramp rises by one between two neighbouring quantiles."""
    for row in range(len(values)):
        for at, ramp in enumerate(ramps, first):
            out[row, at] = min(max(values[row, ramp.source] * ramp.slope + ramp.offset, -0.5), 0.5)


@kernel
def monotone_standings(rising: Array) -> Array:
    """Alone, against the set's median, and against its best: one bad outlier moves neither.

    No z-score is among these: raising one value can raise another's z-score.
    """
    size, count = rising.shape
    standings = np.empty((size, STANDINGS * count))
    for at in range(count):
        median, best = np.median(rising[:, at]), rising[:, at].max()
        for row in range(size):
            standings[row, at] = rising[row, at]
            standings[row, count + at] = rising[row, at] - median
            standings[row, 2 * count + at] = rising[row, at] - best
    return standings


@kernel
def _write_trends(out: Array, rising: Array, ramps: Array) -> None:
    """A better value raises each of its own trends, and raises none of its rivals'."""
    for row in range(len(rising)):
        for at in range(rising.shape[1]):
            out[row, at] = rising[row, at]
    _write_ramps(out, rising.shape[1], monotone_standings(rising), ramps)
