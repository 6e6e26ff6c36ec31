"""A log with a record for each search and an array of offers in it, seen as a long table."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.sources.computed import (
    FieldReader,
    Record,
    WrongShape,
    field_reader,
)
from choicerank.training.collector import collector_paused
from choicerank.training.tables.column import is_text
from choicerank.training.tables.formats import Records
from choicerank.training.tables.formats.cells import as_text, cells_of
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table

POSITION = "position"  # where offers have no such field, it is the place in the array
_SEARCHES_A_BLOCK = 2000


@collector_paused()
def unnested(
    title: str,
    records: Records,
    notation: Notation,
    *,
    offers: str,
    search_fields: Iterable[str],
    offer_fields: Mapping[str, str | None],
) -> Table:
    """Only the fields named are kept. `offer_fields` has each one's expression, if it has one."""
    shared = {name: field_reader(name) for name in search_fields}
    own = {name: field_reader(name, expression) for name, expression in offer_fields.items()}
    chunks: dict[str, list[pa.ChunkedArray]] = {name: [] for name in shared | own}
    labels, sizes = list[Any](), list[int]()
    while block := list(islice(records, _SEARCHES_A_BLOCK)):
        numbers, searches = zip(*block, strict=True)
        places = [f"{title}, row {number}: " for number in numbers]
        arrays = _arrays_of_offers(offers, searches, places)
        for name, read in shared.items():
            chunks[name].append(_cells(_values(read, searches, places)))
        for name, read in own.items():
            chunks[name].append(_cells(_offer_values(read, arrays, places, offers)))
        labels += numbers
        sizes += map(len, arrays)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    found = {name: joined_blocks(parts) for name, parts in chunks.items()}
    columns = [
        (name, partial(_spread, cells, None if name in own else owners))
        for name, cells in found.items()
        if cells.null_count < len(cells)
    ]
    if POSITION not in dict(columns):
        ranks = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes) + 1
        columns.append((POSITION, partial(pa.chunked_array, [ranks.astype(np.int32)])))
    table = Table(title, columns, np.array(labels)[owners], notation)
    if empty := sizes.count(0):
        table.notes.append(f"Skipped {empty:,} searches with no offers.")
    return table


def _arrays_of_offers(name: str, searches: Sequence[Record], places: list[str]) -> list[Any]:
    arrays: list[Any] = [
        [] if each is None else each for each in _values(field_reader(name), searches, places)
    ]
    for array, place in zip(arrays, places, strict=True):
        if not isinstance(array, list | np.ndarray) or set(map(type, array)) - {dict}:
            raise InputError(f"{place}{name} is not an array of objects")
    return arrays


def _values(read: FieldReader, records: Sequence[Record], places: Iterable[str]) -> list[Any]:
    values = []
    for record, place in zip(records, places, strict=False):
        try:
            values.append(read(record))
        except WrongShape as error:
            raise InputError(f"{place}{error.field}: {error.cause}") from None
    return values


def _offer_values(read: FieldReader, arrays: list[Any], places: list[str], name: str) -> list[Any]:
    try:
        return [read(offer) for offers in arrays for offer in offers]
    except WrongShape:  # again, slowly, to name the place
        for offers, place in zip(arrays, places, strict=True):
            _values(read, offers, (f"{place}{name}[{at}]." for at in range(len(offers))))
        raise


def _cells(values: list[Any]) -> pa.ChunkedArray:
    cells = cells_of(values)
    return cells.dictionary_encode() if is_text(cells.type) else cells


def joined_blocks(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Blocks may differ in type: whole numbers in one, and fractions or text in the next."""
    tables = [pa.table({"cells": part}) for part in parts or [as_text([])]]
    try:
        return pa.concat_tables(tables, promote_options="permissive").column(0)
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.chunked_array([c for part in parts for c in _as_text(part).chunks], pa.string())


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return as_text(cells.to_pylist()) if pa.types.is_nested(cells.type) else cells.cast(pa.string())


def _spread(cells: pa.ChunkedArray, owners: Array | None) -> pa.ChunkedArray:
    return cells if owners is None else cells.take(owners)
