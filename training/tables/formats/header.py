"""Finding the row of column names under a title."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from choicerank.service.scoring.errors import InputError

SAMPLE_ROWS = 1000


def is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def filled(row: Sequence[Any]) -> int:
    return sum(is_filled(cell) for cell in row if cell is not None)


def header_row(rows: Sequence[Sequence[Any]], path: Path) -> int:
    """The first row that is mostly filled: a title above it fills a cell or two."""
    counts = [filled(row) for row in rows[:SAMPLE_ROWS]]
    if not any(counts):
        raise InputError(f"{path} is empty")
    return next(at for at, count in enumerate(counts) if 2 * count > max(counts))
