"""Opening CSV, TSV, Parquet, JSON Lines and xlsx files, and DataFrames."""

import io
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from service.scoring.errors import InputError
from training.data.notation import Notation
from training.data.table import Table
from training.spec import Dialect, suggestion

Source: TypeAlias = Path | str | pd.DataFrame

FORMULA = r"'*[=+\-@\t\r]"  # how text starts that a spreadsheet would run, or once did
_SAMPLE_ROWS = 2000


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
    try:
        return readers.get(kind, _delimited)(path, dialect)
    except UnicodeError:
        fix = 'save it as UTF-8, or set encoding under [data], such as "cp1252" or "utf-16"'
        raise InputError(f"{path} is not {dialect.encoding} text: {fix}") from None
    except (pa.ArrowException, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def file_kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _cells(values: Any) -> pa.ChunkedArray:
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # of mixed types
        cells = pa.array([_text(value) for value in values], pa.string())
    return _plain(pa.chunked_array(cells if isinstance(cells, pa.ChunkedArray) else [cells]))


def _text(value: Any) -> str | None:
    return None if pd.isna(value) is True else str(value)


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _frame(frame: pd.DataFrame, dialect: Dialect) -> Table:
    names = [str(name) for name in frame.columns]
    return Table(
        "the DataFrame", names, lambda at: _cells(frame.iloc[:, at]), frame.index, Notation(dialect)
    )


def _parquet(path: Path, dialect: Dialect) -> Table:
    file = parquet.ParquetFile(path)
    names = file.schema_arrow.names
    rows = range(1, file.metadata.num_rows + 1)
    return Table(
        path.name,
        names,
        lambda at: _plain(file.read([names[at]]).column(0)),
        rows,
        Notation(dialect),
    )


@contextmanager
def _lines(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    with pa.input_stream(path) as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)


def _json_lines(path: Path, dialect: Dialect) -> Table:
    records, decode = {}, msgspec.json.Decoder(dict).decode
    with _lines(path, dialect.encoding) as lines:
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    records[number] = decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"{path.name}, row {number} is no JSON object: {error}") from None
    names = list(dict.fromkeys(name for record in records.values() for name in record))

    def read(at: int) -> pa.ChunkedArray:
        return _cells([record.get(names[at]) for record in records.values()])

    return Table(path.name, names, read, list(records), Notation(dialect))


def _xlsx(path: Path, dialect: Dialect) -> Table:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (KeyError, SyntaxError) as error:
        raise InputError(f"{path} is no workbook: {error}") from None
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if dialect.sheet and dialect.sheet not in sheets:
        raise InputError(f"no such sheet; {suggestion(dialect.sheet, sheets)}", "data.sheet")
    sheet = sheets[dialect.sheet] if dialect.sheet else book.worksheets[0]
    sheet.reset_dimensions()  # some programs state a wrong size
    rows = list(sheet.values)
    header = _header_row(rows[:_SAMPLE_ROWS], path)
    body = {n: row for n, row in enumerate(rows[header + 1 :], header + 2) if _filled(row)}
    columns = list(zip_longest(rows[header], *body.values()))
    return Table(
        f"{path.name} (sheet {sheet.title})" if len(sheets) > 1 else path.name,
        [_text(column[0]) or "" for column in columns],
        lambda at: _cells(columns[at][1:]),
        list(body),
        Notation(dialect),
    )


def _filled(row: Sequence[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in row)


def _header_row(rows: Sequence[Sequence[Any]], path: Path) -> int:
    """The first row that is mostly filled: a title above it fills a cell or two."""
    filled = [_filled(row) for row in rows]
    if not any(filled):
        raise InputError(f"{path} is empty")
    return next(at for at, count in enumerate(filled) if 2 * count > max(filled))


def _delimited(path: Path, dialect: Dialect) -> Table:
    with _lines(path, dialect.encoding) as lines:
        sample = list(islice(lines, _SAMPLE_ROWS))
    separator = dialect.separator or _sniffed_separator(sample)
    import csv as text_csv

    reader = text_csv.reader(sample, delimiter=separator)
    rows = [(row, reader.line_num) for row in reader]
    names, skipped = rows[_header_row([row for row, _ in rows], path)]
    keys = [str(at) for at in range(len(names))]
    cells = csv.read_csv(
        path,
        csv.ReadOptions(column_names=keys, skip_rows=skipped, encoding=dialect.encoding),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
        csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            strings_can_be_null=True,
            null_values=[""],
        ),
    )
    filled = np.zeros(len(cells), bool)
    for column in cells.columns:
        filled |= column.is_valid().to_numpy()
    if not filled.all():
        cells = cells.filter(filled)
    notation = Notation.of_text(dialect, separator, cells[:_SAMPLE_ROWS].columns)
    return Table(path.name, names, cells.column, np.flatnonzero(filled) + skipped + 1, notation)


def _sniffed_separator(sample: list[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "sample.csv")
        copy.write_text("".join(sample), encoding="utf-8")
        query = "select Delimiter from sniff_csv(?, all_varchar = true)"
        return str(database.execute(query, [str(copy)]).fetchall()[0][0])
