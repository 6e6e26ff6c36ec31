"""Opening a table, wherever it is."""

from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import pandas as pd

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect, load_dialect
from choicerank.training.tables.formats import frame, read_path
from choicerank.training.tables.table import Table

Source: TypeAlias = Path | str | pd.DataFrame | Table


class DialectOptions(TypedDict, total=False):
    """The keys of a `Dialect`, as a caller states them for one file."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    date_format: str | None
    sheet: str | None


def overridden(dialect: Dialect, options: DialectOptions) -> Dialect:
    keys: dict[str, Any] = {key: getattr(dialect, key) for key in Dialect.__struct_fields__}
    return load_dialect(**keys | {key: each for key, each in options.items() if each is not None})


def open_table(source: Source, dialect: Dialect) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return frame.read(source, dialect)
    if not isinstance(source, Path | str):
        raise InputError(f"expected a path or a DataFrame, not a {type(source).__name__}", "data")
    return read_path(Path(source), dialect)
