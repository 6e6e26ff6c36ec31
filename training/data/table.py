"""A table from any source, read a column at a time."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from service.scoring.errors import InputError
from training.data.column import Column
from training.data.notation import Notation
from training.spec import suggestion


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


class Table:
    """`read` gives the cells of the column at a place. `labels` has what a user calls each row."""

    def __init__(
        self,
        title: str,
        names: Sequence[str],
        read: Callable[[int], pa.ChunkedArray],
        labels: Sequence[Any] | Any,
        notation: Notation,
    ) -> None:
        self.title = title
        self.names = [name.strip() for name in names]
        self.notation = notation
        self._read = read
        self._labels = labels

    def __len__(self) -> int:
        return len(self._labels)

    def __contains__(self, name: str) -> bool:
        return bool(self._places(name))

    def label(self, row: int) -> Any:
        return self._labels[row]

    def column(self, name: str) -> Column:
        places = self._places(name)
        if not places:
            raise InputError(f"{self.title} has no column {name!r}: {suggestion(name, self.names)}")
        if len(places) > 1:
            raise InputError(f"{self.title} has {len(places)} columns called {name!r}: rename one")
        return Column(
            self._read(places[0]),
            lambda row: f"{self.title}, row {self.label(row)}: {name}",
            self.notation,
        )

    def _places(self, name: str) -> list[int]:
        """Case and spaces count only where they tell two columns apart."""
        exact = [at for at, each in enumerate(self.names) if each == name]
        return exact or [at for at, each in enumerate(self.names) if _loose(each) == _loose(name)]
