"""Which rows of a table count, and the choice sets that they form."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES
from choicerank.training.spec import Data
from choicerank.training.tables.column import Coded, Column, compact
from choicerank.training.tables.table import Table
from choicerank.training.tables.wide import ALTERNATIVE, WideTable


def some(items: Iterable[object]) -> str:
    shown = [str(item)[:40] for item in islice(items, 6)]
    return ", ".join(shown[:5]) + " and others" * (len(shown) > 5)


def ranks(ids: Array) -> Array:
    """Each id's place in an order that no file's order of rows or choice of types can change."""
    texts = pa.array(ids).cast(pa.string())
    keys = pa.table({"length": pc.binary_length(texts), "text": texts})
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
    return np.argsort(order.to_numpy())


class Grouping:
    """Set k is the table's rows `rows[offsets[k]:offsets[k + 1]]`, in the table's order."""

    def __init__(self, table: Table, data: Data, *, labelled: bool) -> None:
        self.table, self.data = table, data
        self.notes = list(table.notes)
        self.rows: Array = np.arange(len(table), dtype=np.int32)
        self._in_place = True  # every row is used, in the table's order
        if not len(table):
            raise InputError(f"{table.title} has no rows")
        for name, values in data.keep.items():
            if labelled or (name != data.choice and name in table):
                self._keep(name, values)
        self.counts = self._counts() if labelled else np.zeros(len(self.rows), np.int8)
        if data.available and (labelled or data.available in table):
            self._drop_unavailable(data.available)
        self._group(labelled)

    def column(self, name: str) -> Column:
        return self._used(self.table.column(name))

    def changes(self, values: Array) -> Array:
        """Where a row differs from the next one of its set."""
        changes: Array = values[1:] != values[:-1]
        changes[self.offsets[1:-1] - 1] = False
        if values.dtype.kind == "f":
            changes &= ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
        return changes

    def by_set(self, name: str, values: Array, advice: str) -> Array:
        """The one value that each set's rows must share."""
        if (changes := self.changes(values)).any():
            row = int(changes.argmax())
            where = self._name_rows(row, row + 1)
            raise InputError(f"{self.table.title}: {name} varies within {where}: {advice}")
        shared: Array = values[self.offsets[:-1]]
        return shared

    def alternative_ids(self) -> Coded:
        name = ALTERNATIVE if self.data.layout == "wide" else self.data.alternative_id
        sizes = np.diff(self.offsets)
        if not name:
            places = np.arange(len(self.rows)) - np.repeat(self.offsets[:-1], sizes)
            return Coded(compact(places), np.arange(1, sizes.max() + 1))
        ids = required_ids(self.column(name))
        keys = np.repeat(np.arange(len(sizes)) * len(ids.values), sizes) + ids.codes
        ordered = np.sort(keys)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            first, second = np.flatnonzero(keys == repeated[0])[:2]
            twice, where = ids.values[ids.codes[first]], self._name_rows(first, second)
            raise InputError(f"{self.table.title}: {name} {twice} appears twice in {where}")
        return ids

    def _name_set(self, at: int) -> str:
        return f"{self.data.set_id or 'row'} {self.set_ids[at]}"

    def _name_rows(self, first: int, second: int) -> str:
        at = int(np.searchsorted(self.offsets, first, side="right")) - 1
        rows = " and ".join(str(self.table.label(self.rows[row])) for row in (first, second))
        return f"{self._name_set(at)} (rows {rows})"

    def _used(self, column: Column) -> Column:
        return column if self._in_place else column.take(self.rows)

    def _select(self, kept: Array, why: Callable[[int], str], advice: str) -> None:
        if not kept.any():
            raise InputError(f"{self.table.title}: {advice}")
        if not kept.all():
            self.notes.append(why(int((~kept).sum())))
            self.rows, self._in_place = self.rows[kept], False

    def _keep(self, name: str, values: Iterable[object]) -> None:
        codes, levels = self.column(name).levels()
        wanted = set(map(level_of, values))
        kept = np.array([level in wanted for level in levels])[codes]
        whole_rows = isinstance(self.table, WideTable) and name in self.table.wide
        size = len(self.data.alternatives) if whole_rows else 1
        self._select(
            kept,
            lambda count: f"Left out {count // size:,} rows whose {name} is not under data.keep.",
            f"data.keep leaves no row, since {name} holds {some(levels)}",
        )

    def _counts(self) -> Array:
        table = self.table
        column = self._used(
            table.chosen() if isinstance(table, WideTable) else table.column(self.data.choice)
        )
        counts = column.numbers()
        if blank := int(np.isnan(counts).sum()):
            self.notes.append(f"Read {blank:,} gaps in {self.data.choice} as not chosen.")
            counts = compact(np.nan_to_num(counts))
        column.refuse(
            (counts < 0) | (counts % 1 != 0), "but a choice is 0 or 1, true or false, or a count"
        )
        return counts

    def _drop_unavailable(self, name: str) -> None:
        column = self.column(name)
        flags = column.numbers()
        column.refuse(~(flags >= 0), "but availability is 0 or 1, true or false")
        column.refuse((flags == 0) & (self.counts > 0), "yet that alternative was chosen")
        why = "Left out {:,} unavailable alternatives.".format
        self._select(flags > 0, why, "no alternative is available")
        self.counts = self.counts[flags > 0]

    def _group(self, labelled: bool) -> None:
        codes, ids = self._set_ids()
        if labelled:
            chosen = np.zeros(len(ids), bool)
            chosen[codes[self.counts > 0]] = True
            kept, name = chosen[codes], self.data.set_id or "row"
            skipped = f"{(~chosen).sum():,} of {len(ids):,} sets"
            self._select(
                kept,
                lambda _: f"Skipped {skipped} with no choice: {name} {some(ids[~chosen])}.",
                f"no set has a choice in {self.data.choice}",
            )
            # Sets in order of id, so that a seed gives one split however the rows were sorted.
            order = np.flatnonzero(chosen)[np.argsort(ranks(ids[chosen]))]
            places = np.zeros(len(ids), np.int32)
            places[order] = np.arange(len(order))
            codes, ids, self.counts = places[codes[kept]], ids[order], self.counts[kept]
        if (codes[1:] < codes[:-1]).any():
            order = np.argsort(codes, kind="stable")
            self.rows, self.counts, self._in_place = self.rows[order], self.counts[order], False
        sizes = np.bincount(codes)
        self.set_ids, self.offsets = ids, np.concatenate([[0], np.cumsum(sizes)])
        if sizes.max() > MAX_ALTERNATIVES:
            raise LimitError(
                f"{self.table.title}: {self._name_set(int(sizes.argmax()))} has {sizes.max():,} "
                f"alternatives, and the limit is {MAX_ALTERNATIVES:,}"
            )

    def _set_ids(self) -> Coded:
        if self.data.set_id:
            return required_ids(self.column(self.data.set_id))
        size = len(self.data.alternatives)
        wide_rows, codes = np.unique(self.rows // size, return_inverse=True)
        return Coded(codes, np.array([self.table.label(row * size) for row in wide_rows]))


def required_ids(column: Column) -> Coded:
    ids = column.ids()
    if ids.values.dtype == object:
        column.refuse(np.equal(ids.values, None)[ids.codes], "but every row needs one")  # type: ignore[call-overload]
    return ids
