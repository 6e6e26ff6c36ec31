"""A wide table, which has a row for each choice, seen as a long one."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.training.spec import Data
from choicerank.training.tables.column import Column, is_text
from choicerank.training.tables.table import Table

ALTERNATIVE = "alternative"


class WideTable(Table):
    """With k alternatives, row r of the file becomes rows k·r to k·r + k − 1."""

    def __init__(self, wide: Table, data: Data, own_features: Iterable[str]) -> None:
        super().__init__(wide.title, (), (), wide.notation)
        self.wide = wide
        self._data = data
        self._size = len(data.alternatives)
        own = *own_features, data.position
        self._patterns = {name: data.columns.replace("{feature}", name) for name in own if name}
        self._patterns.pop(ALTERNATIVE, None)
        for pattern in data.available, data.choice, data.clicks:
            if pattern and "{alternative}" in pattern:
                self._patterns[pattern] = pattern
        expected = (each for name in self._patterns if name in self for each in self._sources(name))
        absent = ", ".join(each for each in expected if each not in wide)
        self.notes = list(wide.notes)
        if absent:
            self.notes.append(f"Not in the table, so taken not to apply: {absent}.")

    def __len__(self) -> int:
        return len(self.wide) * self._size

    def __contains__(self, name: str) -> bool:
        if name in self._patterns:
            return any(each in self.wide for each in self._sources(name))
        return name == ALTERNATIVE or name in self.wide

    def label(self, row: int) -> object:
        return self.wide.label(row // self._size)

    def column(self, name: str) -> Column:
        if name in self._patterns:
            return self._interleaved(name)
        rows, places = np.divmod(np.arange(len(self)), self._size)
        if name == ALTERNATIVE:
            names = pa.chunked_array([list(self._data.alternatives)])
            return Column(names.take(places), lambda _: name, self.notation)
        return self.wide.column(name).take(rows)

    def chosen(self) -> Column:
        """1 on the row of the alternative that the file's row names."""
        if (name := str(self._data.choice)) in self._patterns:  # a 0/1 column for each alternative
            return self.column(name)
        column = self.wide.column(name)
        codes, levels = column.levels()
        meanings = [level_of(value) for value in self._data.alternatives.values()]
        chosen = levels[:, None] == np.array(meanings, dtype=object)
        if not chosen.any(0).all():
            unused = list(self._data.alternatives)[chosen.any(0).argmin()]
            column.refuse(
                (~chosen.any(1) & (levels != "") & (levels != level_of(self._data.none)))[codes],
                f"which means no alternative, and {unused} is never chosen: check "
                "data.alternatives, or leave such rows out with data.keep",
            )
        return Column(pa.chunked_array([chosen[codes].ravel()]), self._locator(), self.notation)

    def _sources(self, name: str) -> list[str]:
        pattern = self._patterns[name]
        return [pattern.replace("{alternative}", each) for each in self._data.alternatives]

    def _locator(self, sources: list[str] | None = None) -> Callable[[int], str]:
        names = sources or [str(self._data.choice)] * self._size
        return lambda row: f"{self.title}, row {self.label(row)}: {names[row % self._size]}"

    def _interleaved(self, name: str) -> Column:
        sources = self._sources(name)
        if name not in self:
            raise InputError(f"{self.title} has no column for {name!r}, such as {sources[0]!r}")
        # An alternative with no column of availability is always on offer.
        absent = pa.chunked_array(
            [pa.repeat(1 if name == self._data.available else None, len(self.wide))]
        )
        parts = [self.wide.column(each).cells if each in self.wide else absent for each in sources]
        parts = [part.cast(pa.string()) if is_text(part.type) else part for part in parts]
        kinds = {part.type for part in parts} - {pa.null()}
        kind = kinds.pop() if len(kinds) == 1 else pa.string()
        cells = pa.chunked_array(
            [chunk for part in parts for chunk in part.cast(kind).chunks], kind
        )
        order = np.arange(len(self)).reshape(self._size, -1).T.ravel()
        return Column(cells.take(order), self._locator(sources), self.notation)
