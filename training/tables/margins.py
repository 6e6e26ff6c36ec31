"""Rows that people add around a table: units under the header, and totals at the end."""

from contextlib import suppress

import numpy as np

from choicerank.service.scoring.errors import InputError
from choicerank.training.tables.column import Column
from choicerank.training.tables.table import Table

_SAMPLE_ROWS = 200
_FEWEST_ROWS = 5


def without_margins(table: Table) -> Table:
    size = len(table)
    if size < _FEWEST_ROWS:
        return table
    body = np.arange(1, min(size - 1, _SAMPLE_ROWS))
    columns = (table.column(name) for name in table.distinct_names)
    numeric = [each for each in columns if _holds_numbers(each.take(body))]
    start = int(_is_units_row(numeric))
    stop = size - _is_total_row(numeric, start, size - 1)
    if start:
        table.notes.append(f"Skipped row {table.label(0)}, which holds units and no numbers.")
    if stop < size:
        table.notes.append(f"Skipped row {table.label(stop)}, which holds the totals.")
    table.trim(start, stop)
    return table


def _holds_numbers(column: Column) -> bool:
    return column.cells.null_count < len(column.cells) and column.kind() == "numeric"


def _number_at(column: Column, row: int) -> float | None:
    """NaN for a gap, and None for text."""
    with suppress(InputError):
        return float(column.take(np.array([row])).numbers()[0])
    return float("nan") if _holds_numbers(column.take(np.array([row]))) else None


def _is_units_row(numeric: list[Column]) -> bool:
    """Text over the columns of numbers, and no number."""
    cells = [_number_at(column, 0) for column in numeric]
    all_blank_or_text = all(cell is None or np.isnan(cell) for cell in cells)
    return len(cells) > 1 and None in cells and all_blank_or_text


def _is_total_row(numeric: list[Column], first: int, last: int) -> bool:
    """Two of its numbers, or its only one, are the sums of their columns."""
    stated = [(column, _number_at(column, last)) for column in numeric]
    totals = [(column, total) for column, total in stated if total and not np.isnan(total)]
    sums = sum(_adds_up(column, np.arange(first, last), total) for column, total in totals)
    return sums >= 2 or sums == len(totals) == 1


def _adds_up(column: Column, rows: np.ndarray, total: float) -> bool:
    with suppress(InputError):
        # Most rows are no totals, which the first few above them show at little cost.
        if abs(total) <= np.nanmax(np.abs(column.take(rows[:_SAMPLE_ROWS]).numbers()), initial=0):
            return False
        values = np.nan_to_num(column.take(rows).numbers().astype(float))
        return bool(np.isclose(values.sum(), total, rtol=1e-3))
    return False
