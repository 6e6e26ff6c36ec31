"""A column's cells as numbers, dates, ids or levels. Each distinct text is parsed once."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Kind
from choicerank.service.scoring.requests.encoding import SECONDS_A_DAY, id_text, level_of, levels_in
from choicerank.service.scoring.requests.numbers import minutes_of
from choicerank.training.tables.notation import Notation, Unreadable, apparent_kind

ITEM_MARK = "\ue000"  # parts the items of a stored array, which may hold any visible character


class Coded(NamedTuple):
    """Row k holds `values[codes[k]]`."""

    codes: Array
    values: Array

    def expanded(self) -> Array:
        expanded: Array = self.values[self.codes]
        return expanded


def compact(values: Array) -> Array:
    """The same numbers in the smallest type that holds them exactly."""
    low, high = values.min(initial=0), values.max(initial=0)
    whole = (
        t
        for t in (np.int8, np.int16, np.int32)
        if np.iinfo(t).min <= low and high <= np.iinfo(t).max
    )
    for smaller in (next(whole, None), np.float32):
        if smaller is None:
            continue
        with np.errstate(over="ignore"):
            if np.array_equal(values[:99].astype(smaller), values[:99], equal_nan=True):
                cast = values.astype(smaller)
                if np.array_equal(cast, values, equal_nan=True):
                    return cast
    return values.astype(np.float64, copy=False)


@dataclass(frozen=True)
class Column:
    cells: pa.ChunkedArray
    locate: Callable[[int], str]  # names a cell, as in "fares.csv, row 7: price"
    notation: Notation

    def take(self, rows: Array) -> Self:
        return replace(self, cells=self.cells.take(rows), locate=lambda at: self.locate(rows[at]))

    def refuse(self, bad: Array, cause: str) -> None:
        """Stop at the first bad row, if there is one."""
        if bad.any():
            self._fail(bad, cause)

    def numbers(self) -> Array:
        """NaN where missing."""
        stored = _is_number(self.cells.type)
        numbers = self._plain_numbers() if stored else self.notation.plain_numbers(self.cells)
        if numbers is None:
            numbers = self._parsed(self.notation.numbers)
        if numbers.dtype.kind == "f":
            self.refuse(np.isinf(numbers), "but a number must be finite")
        return compact(numbers)

    def minutes(self) -> Array:
        """As `numbers`, where a cell may also be a duration or a time of day."""
        if _is_number(self.cells.type):
            return self.numbers()
        return compact(self._parsed(self.notation.minutes))

    def holds_minutes(self) -> bool:
        """Whether nine cells in ten are durations or times of day."""
        if self.kind() != "categorical":
            return False
        texts = _texts(self.cells.drop_null()[:1000].combine_chunks()).drop_null().to_pylist()
        return sum(minutes_of(text) is not None for text in texts) > 0.9 * len(texts)

    def days(self) -> Array:
        """Days since 1970 by the clock as written, NaN where missing."""
        cells = self.cells
        if not (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
            return compact(self._parsed(self.notation.days))
        if getattr(cells.type, "tz", None):
            cells = pc.local_timestamp(cells)
        seconds = (cells.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return compact(seconds / SECONDS_A_DAY)

    def kind(self) -> Kind:
        """What most cells look like."""
        stored = self.cells.type
        if pa.types.is_nested(stored):
            return "list"
        if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
            return "date"
        sample = self.cells.drop_null()[:10_000].combine_chunks()
        return "numeric" if _is_number(stored) else apparent_kind(_texts(sample))

    def ids(self) -> Coded:
        """Opaque values, in order of first appearance: `007` is not `7`. A gap is None."""
        codes, values = self._distinct()
        if pa.types.is_integer(values.type) and not values.null_count:
            return Coded(codes, values.to_numpy())
        merged = _texts(values).dictionary_encode(null_encoding="encode")
        texts = merged.dictionary.to_numpy(zero_copy_only=False)
        return Coded(compact(merged.indices.to_numpy())[codes], texts)

    def levels(self, stored: Container[str] = ()) -> Coded:
        """Categories in the one spelling that requests get too, sorted. A gap is ""."""
        codes, values = self._distinct()
        return _merged(codes, [level_of(text, stored) for text in _texts(values).to_pylist()])

    def level_lists(self, separator: str, stored: Container[str] = ()) -> Coded:
        """Each row's levels as a sorted tuple."""
        column = self
        if pa.types.is_nested(self.cells.type):
            try:
                joined = pa.chunked_array(map(_joined, self.cells.chunks), pa.string())
            except pa.ArrowException:
                self._fail(self.cells.is_valid().to_numpy(), "which is not a list of plain values")
            column, separator = replace(self, cells=joined), ITEM_MARK
        codes, values = column._distinct()
        found = (
            levels_in(text, ITEM_MARK if text and ITEM_MARK in text else separator, stored)
            for text in _texts(values).to_pylist()
        )
        return _merged(codes, [tuple(sorted(levels)) for levels in found])

    def _plain_numbers(self) -> Array:
        cells = self.cells
        if cells.null_count or not (
            pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
        ):
            # Through text, since a decimal's own cast can miss the nearest float.
            cells = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
            cells = cells.cast(pa.float64(), safe=False)
        numbers: Array = cells.to_numpy()
        return numbers

    def _distinct(self) -> tuple[Array, pa.Array]:
        if pa.types.is_nested(self.cells.type):
            self.refuse(self.cells.is_valid().to_numpy(), "but a single value is needed here")
        if pa.types.is_nested(self.cells.type) or self.cells.null_count == len(self.cells):
            return np.zeros(len(self.cells), np.int8), pa.nulls(1, pa.string())
        if pa.types.is_dictionary(self.cells.type):  # it may hold values that no row uses
            stored = self.cells.combine_chunks()
            used = stored.indices.dictionary_encode(null_encoding="encode")
            return compact(used.indices.to_numpy()), stored.dictionary.take(used.dictionary)
        coded = self.cells.dictionary_encode(null_encoding="encode").combine_chunks()
        return compact(coded.indices.to_numpy()), coded.dictionary

    def _parsed(self, parse: Callable[[pa.Array], Array]) -> Array:
        codes, values = self._distinct()
        try:
            parsed: Array = parse(_texts(values))[codes]
        except Unreadable as error:
            self._fail(error.bad[codes], str(error))
        return parsed

    def _fail(self, bad: Array, cause: str) -> NoReturn:
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        value = self.cells[row].as_py()
        shown = "empty" if value is None else repr(str(value)[:60])
        more = f" ({others:,} more like it)" if others else ""
        raise InputError(f"{self.locate(row)} is {shown}, {cause}{more}")


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_number(kind: pa.DataType) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(check(kind) for check in (*checks, pa.types.is_null))


def _texts(values: pa.Array) -> pa.Array:
    """Trimmed text, null where empty."""
    if pa.types.is_floating(values.type):  # whole numbers become floats beside a gap
        values = pa.array(map(id_text, values.to_pylist()), pa.string())
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _joined(lists: pa.Array) -> pa.Array:
    """Each array as one text. A null item would make the whole text null, so it is emptied."""
    items = pc.list_flatten(lists).cast(pa.string()).fill_null("")
    ends = pc.list_value_length(lists).fill_null(0).to_numpy().cumsum()
    return pc.binary_join(pa.ListArray.from_arrays(np.append(0, ends), items), ITEM_MARK)


def _merged(codes: Array, values: list[Any]) -> Coded:
    distinct = {value: code for code, value in enumerate(sorted(set(values)))}
    recoded = compact(np.array([distinct[value] for value in values]))
    return Coded(recoded[codes], np.fromiter(distinct, object, len(distinct)))
