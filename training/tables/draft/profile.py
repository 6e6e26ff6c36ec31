"""The first rows of each column: enough to tell which plays what part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.training.tables.column import Coded, Column
from choicerank.training.tables.table import Table

_ROWS = 200_000


@dataclass(eq=False)
class Profile:
    name: str
    column: Column

    @cached_property
    def levels(self) -> Coded:
        return self.column.levels()

    @property
    def distinct(self) -> int:
        return len(self.levels.values)

    @property
    def complete(self) -> bool:
        return "" not in self.levels.values[:1]

    @cached_property
    def counts(self) -> Array | None:
        """Its values if they are whole and not negative, with 0 for a gap."""
        try:
            numbers = np.nan_to_num(self.column.numbers())
        except InputError:
            return None
        return numbers if (numbers >= 0).all() and not (numbers % 1).any() else None

    @property
    def binary(self) -> bool:
        return self.counts is not None and self.counts.max() == 1

    @property
    def is_text(self) -> bool:
        return self.column.kind() == "categorical"

    def values(self) -> list[str]:
        return [level for level in self.levels.values if level]


class Sets:
    """A way to cut the rows into choice sets: by the values of one column, or of several."""

    def __init__(self, *columns: Profile) -> None:
        self.columns = columns
        joint = np.zeros(len(columns[0].levels.codes), np.int64)
        for each in columns:
            joint = joint * each.distinct + each.levels.codes
        _, self.first_rows, self.codes, self.sizes = np.unique_all(joint)

    @property
    def together(self) -> float:
        """1 where each set's rows are neighbours in the file, and near 0 where none are."""
        neighbours = np.count_nonzero(self.codes[1:] == self.codes[:-1])
        return float(neighbours / max(1, len(self.codes) - len(self.sizes)))

    @cached_property
    def places(self) -> Array:
        """Of each row within its set, from 0."""
        starts = np.cumsum(self.sizes) - self.sizes
        places: Array = np.argsort(np.argsort(self.codes, kind="stable")) - starts[self.codes]
        return places

    def count(self, marks: Array) -> Array:
        return np.bincount(self.codes, marks)

    def shares(self, column: Profile) -> bool:
        codes = column.levels.codes
        return bool((codes[self.first_rows][self.codes] == codes).all())

    def tells_apart(self, column: Profile) -> bool:
        """Whether no set has a value twice."""
        pairs = self.codes * column.distinct + column.levels.codes
        return column.complete and len(np.unique(pairs)) == len(pairs)

    def numbers_rows(self, column: Profile) -> bool:
        """Whether it runs from 1 to n, or from 0, within sets. A few numbers may be skipped."""
        if column.counts is None or not self.tells_apart(column):
            return False
        highest = np.zeros(len(self.sizes))
        np.maximum.at(highest, self.codes, column.counts)
        return bool(np.median((highest / self.sizes)[self.sizes > 1]) < 1.5)


def profiles(table: Table) -> dict[str, Profile]:
    """Of the columns that have a name of their own and hold single values."""
    rows = np.arange(min(len(table), _ROWS))
    found = (Profile(name, table.column(name).take(rows)) for name in table.distinct_names)
    return {each.name: each for each in found if each.column.kind() != "list"}
