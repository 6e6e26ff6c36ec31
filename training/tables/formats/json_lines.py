"""JSON Lines: an object on each line."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.formats.cells import cells_of
from choicerank.training.tables.formats.limits import check_blank_lines
from choicerank.training.tables.formats.streams import text_lines
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table


def read(path: Path, dialect: Dialect) -> Table:
    records = dict(read_records(path, dialect))
    names = dict.fromkeys(name for record in records.values() for name in record)

    def cells(name: str) -> pa.ChunkedArray:
        return cells_of([record.get(name) for record in records.values()])

    columns = [(name, partial(cells, name)) for name in names]
    return Table(path.name, columns, list(records), Notation(dialect))


def read_records(path: Path, dialect: Dialect) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object."""
    check_blank_lines(path, columns=1)
    with text_lines(path, dialect.encoding) as lines:
        for number, line in enumerate(lines, start=1):
            if line.strip():
                yield number, _record(line, f"{path.name}, row {number}")


def _record(line: str, where: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is no JSON object: {getattr(error, 'msg', error)}") from None
    if not isinstance(record, dict):
        raise InputError(f"{where} is no JSON object: give each row a line of its own")
    return record


def write(table: pa.Table, stream: pa.NativeFile) -> None:
    for batch in table.to_batches(10_000):
        stream.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))
