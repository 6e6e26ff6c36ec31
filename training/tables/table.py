"""A table from any source, read a column at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import suggestion
from choicerank.training.tables.column import Column
from choicerank.training.tables.notation import Notation


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


class Table:
    """`columns` pairs each name with a reader of its cells. `labels` has each row's number."""

    def __init__(
        self,
        title: str,
        columns: Iterable[tuple[str, Callable[[], pa.ChunkedArray]]],
        labels: Sequence[Any] | Any,
        notation: Notation,
    ) -> None:
        self.title = title
        self.notation = notation
        self._columns = [(name.strip(), read) for name, read in columns]
        self._labels = labels
        self.notes: list[str] = []  # on what was not read

    def __len__(self) -> int:
        return len(self._labels)

    def __contains__(self, name: str) -> bool:
        return bool(self._places(name))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._columns]

    @property
    def distinct_names(self) -> list[str]:
        """Of the columns that can be asked for by name."""
        uses = Counter(self.names)
        return [name for name in uses if name and uses[name] == 1]

    def drop(self, name: str) -> None:
        """Free a column that is no longer needed."""
        for at in reversed(self._places(name)):
            del self._columns[at]

    def trim(self, start: int, stop: int) -> None:
        """Keep only these rows."""

        def sliced(read: Callable[[], pa.ChunkedArray]) -> pa.ChunkedArray:
            return read()[start:stop]

        self._columns = [(name, partial(sliced, read)) for name, read in self._columns]
        self._labels = np.asarray(self._labels)[start:stop]

    def label(self, row: int) -> Any:
        return self._labels[row]

    def spelling(self, name: str) -> str:
        """The name as the table has it."""
        return self.names[self._place(name)]

    def column(self, name: str) -> Column:
        _, read = self._columns[self._place(name)]
        return Column(
            read(), lambda row: f"{self.title}, row {self.label(row)}: {name}", self.notation
        )

    def _place(self, name: str) -> int:
        places = self._places(name)
        if not places:
            raise InputError(f"{self.title} has no column {name!r}: {suggestion(name, self.names)}")
        if len(places) > 1:
            raise InputError(f"{self.title} has {len(places)} columns called {name!r}: rename one")
        return places[0]

    def _places(self, name: str) -> list[int]:
        """Case and spaces count only where they tell two columns apart."""
        exact = [at for at, each in enumerate(self.names) if each == name]
        return exact or [at for at, each in enumerate(self.names) if _loose(each) == _loose(name)]
