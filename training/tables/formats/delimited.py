"""CSV and TSV. DuckDB finds the separator, and Arrow reads every cell as text."""

import csv
import re
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import (
    ConvertOptions,
    InvalidRow,
    ParseOptions,
    ReadOptions,
    WriteOptions,
    read_csv,
    write_csv,
)

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.column import is_text
from choicerank.training.tables.formats.header import SAMPLE_ROWS, header_row
from choicerank.training.tables.formats.limits import check_blank_lines
from choicerank.training.tables.formats.streams import text_lines
from choicerank.training.tables.margins import without_margins
from choicerank.training.tables.notation import Notation, how_to_state
from choicerank.training.tables.table import Table

# A spreadsheet would run text that starts so. We write it after an apostrophe, and read it back.
_FORMULA = r"'*[=+\-@\t\r]"
_QUOTED_WHOLE = (
    "is quoted whole, as if it were one cell. A spreadsheet saves each line so when it has not "
    "split the columns: use the original file, or split them and save again"
)


def read(path: Path, dialect: Dialect) -> Table:
    with text_lines(path, dialect.encoding) as lines:
        sample = list(islice(lines, SAMPLE_ROWS))
    separator = dialect.separator or _sniffed_separator(sample)
    reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
    try:
        rows, line_numbers = zip(
            *[([], 0), *((row, reader.line_num) for row in reader)], strict=True
        )
    except csv.Error as error:
        raise InputError(f"{path.name}, row {reader.line_num}: {error}") from None
    header = header_row(rows, path)
    if header == len(rows) - 1:
        raise InputError(f"{path.name} has no rows")
    if len(rows[header]) == 1 and re.search("[,;\t]", rows[header][0]):
        first_line = sample[line_numbers[header] - 1]
        if first_line.startswith('"'):
            raise InputError(f"{path.name}, row {header} {_QUOTED_WHOLE}")
    check_blank_lines(path, len(rows[header]))
    cells = _read_cells(path, dialect.encoding, separator, len(rows[header]), line_numbers[header])
    used = np.zeros(len(cells), bool)
    swallowed = f"\n([^\n]*{re.escape(separator)}){{{min(cells.num_columns - 1, 100)}}}"
    for column in cells.columns:
        if _holds_line_break(column) and cells.num_columns > 3:
            row = pc.index(pc.match_substring_regex(column, swallowed), True).as_py()
            if row >= 0:
                raise InputError(f"{path.name}, row {header + row + 1} leaves a quote open")
        if not used.all():
            used |= pc.utf8_is_space(column).fill_null(True).to_numpy() == 0
    table = Table(
        path.name,
        [
            (name, partial(_restored, column, used))
            for name, column in zip(rows[header], cells.columns, strict=True)
        ],
        np.flatnonzero(used) + header + 1,
        Notation.of_text(dialect, separator, cells[:SAMPLE_ROWS].columns),
    )
    return without_margins(table)


def _sniffed_separator(sample: list[str]) -> str:
    # A copy under a name of ours: DuckDB would take a user's file name for a pattern or a URL.
    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 1}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline) as database:
        copy = Path(folder, "sample.csv")
        copy.write_text("".join(sample[:200]), encoding="utf-8")
        # Lenient, or one title or ragged row would rule out the true separator.
        options = "all_varchar = true, null_padding = true, ignore_errors = true"
        query = f"select Delimiter from sniff_csv(?, {options})"
        try:
            return str(database.execute(query, [str(copy)]).fetchall()[0][0])
        except duckdb.Error:
            raise InputError("found no separator: " + how_to_state("separator", ";")) from None


def _read_cells(path: Path, encoding: str, separator: str, width: int, skipped: int) -> pa.Table:
    keys = [str(at) for at in range(width)]
    ragged: list[InvalidRow] = []

    def on_ragged(row: InvalidRow) -> str:
        if not row.text.strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        return read_csv(
            path,
            # On one thread, since only then does a ragged row come with its number.
            ReadOptions(column_names=keys, skip_rows=skipped, encoding=encoding, use_threads=False),
            ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,  # kept for now, so that rows keep their numbers
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        if row.actual_columns == 1 and row.text.startswith('"') and separator in row.text:
            raise InputError(f"{path.name}, row {row.number} {_QUOTED_WHOLE}") from None
        raise InputError(
            f"{path.name}, row {row.number} has {row.actual_columns} cells and the header has "
            f"{width}, when split at {separator!r}: {row.text[:80]!r}"
        ) from None


def _holds_line_break(cells: pa.ChunkedArray) -> bool:
    """A look at the raw bytes, many times quicker than one at each cell."""
    return any(b"\n" in bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)


def _restored(cells: pa.ChunkedArray, used: Array) -> pa.ChunkedArray:
    cells = cells if used.all() else cells.filter(used)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
    return cells


def write(table: pa.Table, stream: pa.NativeFile, separator: str) -> None:
    names = _inert(pa.chunked_array([table.column_names])).to_pylist()
    inert = pa.table([_inert(column) for column in table.columns], names)
    write_csv(inert, stream, _csv_options(inert, separator))


def _inert(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_text(cells.type):
        return cells
    cells = cells.cast(pa.string())
    risky = pc.match_substring_regex(cells, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return cells
    number = pc.match_substring_regex(cells, r"^-\d+(\.\d+)?$")
    return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", cells, ""), cells)


def _csv_options(table: pa.Table, separator: str) -> WriteOptions:
    """Arrow quotes all text or none. A semicolon counts, since some spreadsheets split there."""
    texts = [column.unique() for column in table.columns if is_text(column.type)]
    special = '[,;\t"\r\n]'
    quoted = any(pc.any(pc.match_substring_regex(each, special)).as_py() for each in texts)
    return WriteOptions(
        delimiter=separator,
        quoting_style="needed" if quoted else "none",
        quoting_header="needed" if re.search(special, "".join(table.column_names)) else "none",
    )
