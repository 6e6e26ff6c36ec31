"""Choice sets in memory: encoded, compact, and gathered into matrices a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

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

    def matrices(self, sets: Array) -> Array:
        """The models' input, `[set, alternative, column]`, padded as `grid` is."""
        rows, _ = self.grid(sets)
        columns = np.empty((self.schema.width, *rows.shape))
        for at, column in enumerate(self.alternative_columns):
            columns[at] = column[rows]
        for at, column in enumerate(self.context_columns, start=len(self.alternative_columns)):
            columns[at] = column[sets, None]
        return np.ascontiguousarray(columns.transpose(1, 2, 0))

    def by_size(self, sets: Array, max_rows: int = 16_384) -> Iterator[Array]:
        """The sets in batches of one size each, which need no padding."""
        sizes = self.sizes(sets)
        for size in np.unique(sizes):
            alike = sets[sizes == size]
            step = max(1, max_rows // size)
            yield from (alike[start : start + step] for start in range(0, len(alike), step))
