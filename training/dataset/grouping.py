"""Which rows of a table count, and the choice sets that they form."""

from collections.abc import Iterable, Sequence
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
    """Set k is the table's rows `rows[offsets[k]:offsets[k + 1]]`, in the table's order.

    Labelled sets are sorted by id, so that a seed gives one split however the rows were sorted.
    """

    set_ids: Array
    offsets: Array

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
        self._group(by_id=labelled)

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def column(self, name: str) -> Column:
        return self.used(self.table.column(name))

    def used(self, column: Column) -> Column:
        return column if self._in_place else column.take(self.rows)

    def select(self, kept: Array) -> None:
        """Keep these rows, and the sets that still have any."""
        if not kept.all():
            sizes = self.sums(kept)
            self.rows, self._in_place = self.rows[kept], False
            self.set_ids = self.set_ids[sizes > 0]
            self.offsets = np.concatenate([[0], np.cumsum(sizes[sizes > 0])])

    def sums(self, values: Array) -> Array:
        """Over each set."""
        return np.add.reduceat(values, self.offsets[:-1], dtype=np.result_type(values, np.int32))

    def spread(self, values: Array) -> Array:
        """From each set to its rows."""
        return np.repeat(values, self.sizes)

    def places(self) -> Array:
        """Of each row within its set, from 0."""
        places: Array = np.arange(len(self.rows)) - self.spread(self.offsets[:-1])
        return places

    def shared(self, values: Array, gaps: Array) -> tuple[Array, Array]:
        """Each set's first row that is no gap, and the rows that differ from it."""
        candidates = np.where(gaps, len(values), np.arange(len(values), dtype=np.int32))
        firsts = np.minimum.reduceat(candidates, self.offsets[:-1])
        firsts = np.where(firsts < len(values), firsts, self.offsets[:-1])
        return firsts, (values != self.spread(values[firsts])) & ~gaps

    def by_set(self, name: str, values: Array, advice: str, gaps: Array | None = None) -> Array:
        """The one value that each set's rows must share, apart from gaps."""
        firsts, differs = self.shared(values, np.zeros(len(values), bool) if gaps is None else gaps)
        if differs.any():
            row = int(differs.argmax())
            where = self._name_rows(int(self.spread(firsts)[row]), row)
            raise InputError(f"{self.table.title}: {name} varies within {where}: {advice}")
        shared: Array = values[firsts]
        return shared

    def id_column(self) -> Column | None:
        name = ALTERNATIVE if self.data.layout == "wide" else self.data.alternative_id
        return self.column(name) if name else None

    def alternative_ids(self) -> Coded:
        """Checked, as are the sets' sizes. Without a column of ids, they are numbered from 1."""
        if (largest := self.sizes.max()) > MAX_ALTERNATIVES:
            raise LimitError(
                f"{self.table.title}: {self._name_set(int(self.sizes.argmax()))} has {largest:,} "
                f"alternatives, and the limit is {MAX_ALTERNATIVES:,}"
            )
        if (column := self.id_column()) is None:
            return Coded(compact(self.places()), np.arange(1, largest + 1))
        ids = required_ids(column)
        keys = self.spread(np.arange(len(self.set_ids)) * len(ids.values)) + ids.codes
        ordered = np.sort(keys)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            first, second = np.flatnonzero(keys == repeated[0])[:2]
            twice, where = ids.values[ids.codes[first]], self._name_rows(first, second)
            name = self.data.alternative_id or ALTERNATIVE
            raise InputError(f"{self.table.title}: {name} {twice} appears twice in {where}")
        return ids

    @property
    def set_name(self) -> str:
        return "/".join(self.data.set_columns) or "row"

    def _name_set(self, at: int) -> str:
        return f"{self.set_name} {self.set_ids[at]}"

    def _name_rows(self, first: int, second: int) -> str:
        at = int(np.searchsorted(self.offsets, first, side="right")) - 1
        rows = " and ".join(str(self.table.label(self.rows[row])) for row in (first, second))
        return f"{self._name_set(at)} (rows {rows})"

    def _keep(self, name: str, values: Iterable[object]) -> None:
        codes, levels = self.column(name).levels()
        wanted = set(map(level_of, values))
        kept = np.array([level in wanted for level in levels])[codes]
        if not kept.any():
            cause = f"data.keep leaves no row, since {name} holds {some(levels)}"
            raise InputError(f"{self.table.title}: {cause}")
        if not kept.all():
            whole_rows = isinstance(self.table, WideTable) and name in self.table.wide
            count = (~kept).sum() // (len(self.data.alternatives) if whole_rows else 1)
            self.notes.append(f"Left out {count:,} rows whose {name} is not under data.keep.")
            self.rows, self._in_place = self.rows[kept], False

    def _group(self, *, by_id: bool) -> None:
        codes, ids = self._set_ids()
        if by_id:
            places = ranks(ids).astype(np.int32)
            codes, ids = places[codes], ids[np.argsort(places)]
        if (codes[1:] < codes[:-1]).any():
            self.rows, self._in_place = self.rows[np.argsort(codes, kind="stable")], False
        self.set_ids = ids
        self.offsets = np.concatenate([[0], np.cumsum(np.bincount(codes))])

    def _set_ids(self) -> Coded:
        if self.data.set_columns:
            return joint_ids([self.column(name) for name in self.data.set_columns])
        size = len(self.data.alternatives)
        wide_rows, codes = np.unique(self.rows // size, return_inverse=True)
        return Coded(codes, np.array([self.table.label(row * size) for row in wide_rows]))


def required_ids(column: Column) -> Coded:
    ids = column.ids()
    if ids.values.dtype == object:
        column.refuse(np.equal(ids.values, None)[ids.codes], "but every row needs one")  # type: ignore[call-overload]
    return ids


def joint_ids(columns: Sequence[Column]) -> Coded:
    """An id for each combination of values, such as `7/2`, in order of first appearance."""
    joint, *others = map(required_ids, columns)
    for codes, values in others:
        pairs = pa.array(joint.codes.astype(np.int64) * len(values) + codes).dictionary_encode()
        lefts, rights = np.divmod(pairs.dictionary.to_numpy(), len(values))
        named = zip(joint.values[lefts], values[rights], strict=True)
        # A doubled slash in the last part keeps `1/2` and `3` apart from `1` and `2/3`.
        ids = [f"{left}/{str(right).replace('/', '//')}" for left, right in named]
        joint = Coded(pairs.indices.to_numpy(), np.array(ids, object))
    return joint
