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

    def pairs_with(self, other: "Profile") -> int:
        """How many distinct pairs of values the two columns form."""
        return len(
            np.unique(self.levels.codes.astype(np.int64) * other.distinct + other.levels.codes)
        )

    def constant_within(self, sets: "Profile") -> bool:
        one = np.zeros(sets.distinct, self.levels.codes.dtype)
        one[sets.levels.codes] = self.levels.codes
        return bool((one[sets.levels.codes] == self.levels.codes).all())

    def unique_within(self, sets: "Profile") -> bool:
        return self.complete and self.pairs_with(sets) == len(self.levels.codes)


def profiles(table: Table) -> dict[str, Profile]:
    """Of the columns that have a name of their own and hold single values."""
    rows, names = np.arange(min(len(table), _ROWS)), table.names
    usable = (name for name in names if name and names.count(name) == 1)
    found = (Profile(name, table.column(name).take(rows)) for name in usable)
    return {each.name: each for each in found if each.column.kind() != "list"}
