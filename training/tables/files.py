"""Opening CSV, TSV, Parquet, JSON Lines and xlsx files, and DataFrames."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_object_dtype
from pyarrow import parquet

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect, suggestion
from choicerank.training.tables.column import is_text
from choicerank.training.tables.delimited import filled, header_row, read_delimited, text_lines
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table

Source: TypeAlias = Path | str | pd.DataFrame


def open_table(source: Source, dialect: Dialect) -> Table:
    if isinstance(source, pd.DataFrame):
        return _frame(source, dialect)
    if not isinstance(source, Path | str):
        raise InputError(f"expected a path or a DataFrame, not a {type(source).__name__}", "data")
    path = Path(source)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    readers = {".parquet": _parquet, ".jsonl": _json_lines, ".ndjson": _json_lines, ".xlsx": _xlsx}
    kind = file_kind(path)
    if kind in (".xls", ".ods", ".json", ".zip"):
        raise InputError(f"cannot read {path}: save it as CSV, Parquet, JSON Lines or xlsx")
    with _reading(path, dialect):
        return readers.get(kind, read_delimited)(path, dialect)


@contextmanager
def _reading(path: Path, dialect: Dialect) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowException, OSError, zipfile.BadZipFile) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            fix = 'save it as UTF-8, or set encoding under [data], such as "cp1252" or "utf-16"'
            raise InputError(f"{path} is not {dialect.encoding} text: {fix}") from None
        raise InputError(f"cannot read {path}: {error}") from None


def file_kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _cells(values: Any) -> pa.ChunkedArray:
    with suppress(pa.ArrowException, OverflowError, TypeError):  # of mixed types
        cells = pa.array(values, from_pandas=True)
        # Arrow would move datetimes of several time zones into one.
        zoned = pa.types.is_timestamp(cells.type) and is_object_dtype(values)
        kind = getattr(cells.type, "value_type", cells.type)
        if not zoned and not isinstance(kind, pa.BaseExtensionType):
            return _plain(
                cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
            )
    return _as_text(values)


def _as_text(values: Iterable[Any]) -> pa.ChunkedArray:
    return pa.chunked_array([[_text(value) for value in values]], pa.string())


def _text(value: Any) -> str | None:
    return None if pd.isna(value) is True else str(value)


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that `Column` reads. A duration becomes text, since its unit is anyone's guess."""
    kind = cells.type
    if pa.types.is_dictionary(kind) and not is_text(kind):
        return _plain(cells.cast(kind.value_type))
    opaque = pa.types.is_duration, pa.types.is_binary, pa.types.is_fixed_size_binary
    if isinstance(kind, pa.BaseExtensionType) or any(check(kind) for check in opaque):
        return _as_text(cells.to_pylist())
    return cells


def _frame(frame: pd.DataFrame, dialect: Dialect) -> Table:
    columns = [(str(name), partial(_cells, values)) for name, values in frame.items()]
    labels = frame.index if frame.index.nlevels == 1 else range(len(frame))
    return Table("the DataFrame", columns, labels, Notation(dialect))


def _parquet(path: Path, dialect: Dialect) -> Table:
    texts = [field.name for field in parquet.read_schema(path) if is_text(field.type)]
    file = parquet.ParquetFile(path, read_dictionary=texts)

    def read(name: str) -> pa.ChunkedArray:
        with _reading(path, dialect):
            return _plain(file.read([name]).column(0))

    columns = [(name, partial(read, name)) for name in file.schema_arrow.names]
    return Table(path.name, columns, range(1, file.metadata.num_rows + 1), Notation(dialect))


def _json_lines(path: Path, dialect: Dialect) -> Table:
    records = {}
    with text_lines(path, dialect.encoding) as lines:
        for number, line in enumerate(lines, start=1):
            if line.strip():
                records[number] = _record(line, f"{path.name}, row {number}")
    names = dict.fromkeys(name for record in records.values() for name in record)

    def read(name: str) -> pa.ChunkedArray:
        return _cells([record.get(name) for record in records.values()])

    columns = [(name, partial(read, name)) for name in names]
    return Table(path.name, columns, list(records), Notation(dialect))


def _record(line: str, where: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is no JSON object: {getattr(error, 'msg', error)}") from None
    if not isinstance(record, dict):
        raise InputError(f"{where} is no JSON object: give each row a line of its own")
    return record


def _xlsx(path: Path, dialect: Dialect) -> Table:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (KeyError, SyntaxError) as error:
        raise InputError(f"{path} is no workbook: {error}") from None
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if dialect.sheet and dialect.sheet not in sheets:
        raise InputError(f"no such sheet; {suggestion(dialect.sheet, sheets)}", "data.sheet")
    rows: list[Any] = []
    for sheet in [sheets[dialect.sheet]] if dialect.sheet else sheets.values():
        sheet.reset_dimensions()  # some programs state a wrong size
        rows = list(sheet.values)
        if sum(filled(row) > 2 for row in rows[:100]) > 1:  # a table, not a cover page
            break
    header = header_row(rows, path)
    body = {n: row for n, row in enumerate(rows[header + 1 :], header + 2) if filled(row)}
    columns = list(zip_longest(rows[header], *body.values()))
    sample = (_as_text(column[1:1000]) for column in columns)
    table = Table(
        f"{path.name} (sheet {sheet.title})" if len(sheets) > 1 else path.name,
        [(_text(column[0]) or "", partial(_cells, column[1:])) for column in columns],
        list(body),
        Notation.of_text(dialect, None, sample),
    )
    if len(sheets) > 1 and not dialect.sheet:
        table.notes.append(f"Read only the sheet {sheet.title} of {len(sheets)}: see data.sheet.")
    return table
