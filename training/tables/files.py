"""Opening a table, wherever it is."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.formats import frame, read_path
from choicerank.training.tables.table import Table

Source: TypeAlias = Path | str | pd.DataFrame | Table


def open_table(source: Source, dialect: Dialect) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return frame.read(source, dialect)
    if not isinstance(source, Path | str):
        raise InputError(f"expected a path or a DataFrame, not a {type(source).__name__}", "data")
    return read_path(Path(source), dialect)
