"""Choice sets in memory: encoded, compact, and gathered into matrices a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Schema


@dataclass(frozen=True, kw_only=True)
class ChoiceSets:
    """Set k is rows `offsets[k]:offsets[k + 1]`. A selection of sets is an array of such k."""

    schema: Schema
    offsets: Array
    # An array for each matrix column, in any numeric type that holds it exactly.
    alternative_columns: list[Array]  # by row
    context_columns: list[Array]  # by set
    counts: Array  # by row: how many times it was chosen
    clicks: Array | None = None  # by row
    weights: Array | None = None  # by set
    listed: Array  # by row: smaller comes first in the order as listed
    positions: Array | None  # by row: the display rank from 1, where the spec has `position`
    users: Array | None = None  # by set: -1 for a stranger
    times: Array | None = None  # by set

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def sizes(self, sets: Array) -> Array:
        sizes: Array = self.offsets[sets + 1] - self.offsets[sets]
        return sizes

    def grid(self, sets: Array) -> tuple[Array, Array]:
        """Row numbers `[set, alternative]`, and which are real: padding repeats the first row."""
        sizes = self.sizes(sets)
        places = np.arange(sizes.max())
        real = places < sizes[:, None]
        return self.offsets[sets, None] + places * real, real

    def rows(self, sets: Array) -> Array:
        """The row numbers of the sets, one set after another."""
        sizes = self.sizes(sets)
        starts = self.offsets[sets] - (np.cumsum(sizes) - sizes)
        return np.repeat(starts, sizes) + np.arange(sizes.sum())

    def subset(self, sets: Array) -> Self:
        """A copy of these sets, which may repeat."""
        rows = self.rows(sets)
        by_row = {name: getattr(self, name) for name in ("counts", "clicks", "listed", "positions")}
        by_set = {name: getattr(self, name) for name in ("weights", "users", "times")}
        return replace(
            self,
            offsets=np.concatenate([[0], np.cumsum(self.sizes(sets))]),
            alternative_columns=[column[rows] for column in self.alternative_columns],
            context_columns=[column[sets] for column in self.context_columns],
            **{name: each[rows] for name, each in by_row.items() if each is not None},
            **{name: each[sets] for name, each in by_set.items() if each is not None},
        )

    def booked(self, sets: Array) -> Array:
        """Those of the sets that have a booking."""
        return self._having(self.counts, sets)

    def informative(self, sets: Array) -> Array:
        """Those of the sets that have a booking or a click."""
        return self._having(self.counts if self.clicks is None else self.counts + self.clicks, sets)

    def targets(self, sets: Array, click_weight: float = 0.0) -> Array:
        """By row. A click on an offer that was not booked counts as a part of a booking."""
        rows = self.rows(sets)
        targets = self.counts[rows].astype(np.float32)
        if self.clicks is not None and click_weight:
            targets[self.clicks[rows] & (targets == 0)] = click_weight
        if self.weights is not None:
            targets *= np.repeat(self.weights[sets], self.sizes(sets))
        return targets

    def matrix(self, sets: Array) -> Array:
        """The models' input, `[row, column]`, one set after another."""
        rows, owners = self.rows(sets), np.repeat(sets, self.sizes(sets))
        matrix = np.empty((len(rows), self.schema.width))
        for at, column in enumerate(self.alternative_columns):
            matrix[:, at] = column[rows]
        for at, column in enumerate(self.context_columns, start=len(self.alternative_columns)):
            matrix[:, at] = column[owners]
        return matrix

    def matrices(self, sets: Array) -> Array:
        """Of sets of one size, `[set, alternative, column]`."""
        return self.matrix(sets).reshape(len(sets), -1, self.schema.width)

    def in_blocks(self, sets: Array, max_rows: int = 16_384) -> list[Array]:
        """The sets in order, cut into runs of about so many rows."""
        blocks = np.cumsum(self.sizes(sets)) // max_rows
        return np.split(sets, np.flatnonzero(np.diff(blocks)) + 1)

    def by_size(self, sets: Array, max_rows: int = 16_384) -> Iterator[Array]:
        """The sets in batches of one size each, which need no padding."""
        sizes = self.sizes(sets)
        for size in np.unique(sizes):
            alike = sets[sizes == size]
            step = max(1, max_rows // size)
            yield from (alike[start : start + step] for start in range(0, len(alike), step))

    def _having(self, marks: Array, sets: Array) -> Array:
        having: Array = sets[np.logical_or.reduceat(marks > 0, self.offsets[:-1])[sets]]
        return having
