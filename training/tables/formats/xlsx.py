"""Excel workbooks."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.training.spec import Dialect, suggestion
from choicerank.training.tables.formats.cells import as_text, cells_of
from choicerank.training.tables.formats.header import SAMPLE_ROWS, filled, header_row, is_filled
from choicerank.training.tables.formats.limits import check_cells, check_unpacked_size
from choicerank.training.tables.margins import without_margins
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table

_ROWS_A_SHEET = 1_048_576


def read(path: Path, dialect: Dialect) -> Table:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_unpacked_size(path, size)
    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title, rows = _sheet_with_the_table(sheets, dialect.sheet)
        names, body = _named_columns(rows, path, size)
    except (KeyError, SyntaxError) as error:
        raise InputError(f"{path} is no workbook: {error}") from None
    columns = list(zip(names, *body.values(), strict=True))
    table = Table(
        f"{path.name} (sheet {title})" if len(sheets) > 1 else path.name,
        [(str(column[0]), partial(cells_of, column[1:])) for column in columns],
        list(body),
        Notation.of_text(dialect, None, (as_text(column[1:SAMPLE_ROWS]) for column in columns)),
    )
    if len(sheets) > 1 and not dialect.sheet:
        table.notes.append(f"Read only the sheet {title} of {len(sheets)}: see data.sheet.")
    return without_margins(table)


def _sheet_with_the_table(sheets: dict[str, Any], wanted: str | None) -> tuple[str, Iterator[Any]]:
    if wanted and wanted not in sheets:
        raise InputError(f"no such sheet; {suggestion(wanted, sheets)}", "data.sheet")
    title, rows = "", iter(())
    for title in [wanted] if wanted else sheets:
        sheets[title].reset_dimensions()  # some programs state a wrong size
        rows = sheets[title].values
        top = list(islice(rows, 100))
        rows = chain(top, rows)
        if sum(filled(row) > 2 for row in top) > 1:  # a table, not a cover page
            break
    return title, rows


def _named_columns(
    rows: Iterator[Any], path: Path, size: int
) -> tuple[list[Any], dict[int, list[Any]]]:
    """The names, and the filled rows by number. A stray cell beside the table costs nothing."""
    top = list(islice(rows, SAMPLE_ROWS))
    header = header_row(top, path)
    named = [at for at, name in enumerate(top[header]) if is_filled(name)]
    body, cells = {}, 0
    for number, row in enumerate(chain(top[header + 1 :], rows), start=header + 2):
        if number > _ROWS_A_SHEET:
            raise LimitError(f"{path} goes past the {_ROWS_A_SHEET:,} rows that a sheet holds")
        if not row:
            continue
        cells += len(named)
        check_cells(path, cells, size)
        values = [row[at] if at < len(row) else None for at in named]
        if any(map(is_filled, values)):
            body[number] = values
    return [top[header][at] for at in named], body


def write(table: pa.Table, stream: pa.NativeFile) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(table) >= _ROWS_A_SHEET:
        raise LimitError(f"a sheet holds {_ROWS_A_SHEET - 1:,} rows, not {len(table):,}: write CSV")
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
