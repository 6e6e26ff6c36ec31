"""Writing a table in the format that its file's name asks for."""

import re
import uuid
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.training.tables.column import is_text
from choicerank.training.tables.delimited import FORMULA
from choicerank.training.tables.files import file_kind

_KINDS = ".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"
_ROWS_A_SHEET = 1_048_575


def check_output(path: Path) -> None:
    """Worth calling before long work."""
    kind = file_kind(path)
    if kind not in _KINDS or (path.suffix == ".gz" and kind in (".parquet", ".xlsx")):
        raise InputError(
            f"cannot write {path}: end its name in one of {', '.join(_KINDS)}, .csv.gz"
        )


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """The file appears whole or not at all, and none of its text runs in a spreadsheet."""
    check_output(path)
    table, kind = pa.Table.from_pandas(frame, preserve_index=False), file_kind(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with pa.output_stream(draft) as stream:
            if kind == ".parquet":
                parquet.write_table(table, stream)
            elif kind == ".xlsx":
                _write_sheet(table, stream)
            elif kind == ".jsonl":
                for batch in table.to_batches(10_000):
                    stream.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))
            else:
                names = _inert(pa.chunked_array([table.column_names])).to_pylist()
                inert = pa.table([_inert(column) for column in table.columns], names)
                csv.write_csv(inert, stream, _csv_options(inert, "\t" if kind == ".tsv" else ","))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _inert(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_text(cells.type):
        return cells
    cells = cells.cast(pa.string())
    risky = pc.match_substring_regex(cells, f"^{FORMULA}")
    if not pc.any(risky).as_py():
        return cells
    number = pc.match_substring_regex(cells, r"^-\d+(\.\d+)?$")
    return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", cells, ""), cells)


def _csv_options(table: pa.Table, separator: str) -> csv.WriteOptions:
    """Arrow quotes all text or none. A semicolon counts, since some spreadsheets split there."""
    texts = [column.unique() for column in table.columns if is_text(column.type)]
    special = '[,;\t"\r\n]'
    quoted = any(pc.any(pc.match_substring_regex(each, special)).as_py() for each in texts)
    return csv.WriteOptions(
        delimiter=separator,
        quoting_style="needed" if quoted else "none",
        quoting_header="needed" if re.search(special, "".join(table.column_names)) else "none",
    )


def _write_sheet(table: pa.Table, stream: pa.NativeFile) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(table) > _ROWS_A_SHEET:
        raise LimitError(f"a sheet holds {_ROWS_A_SHEET:,} rows, not {len(table):,}: write CSV")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # else a leading = makes it a formula
        return text

    for row in table.column_names, *zip(*table.to_pydict().values(), strict=True):
        sheet.append([cell(value) for value in row])
    book.save(stream)
