"""Opening a table, wherever it is."""

from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import pandas as pd

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect, Spec, load_dialect
from choicerank.training.tables.formats import Records, frame, read_path, read_records
from choicerank.training.tables.nested import unnested
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table
from choicerank.training.tables.wide import WideTable

Source: TypeAlias = Path | str | pd.DataFrame | Table

_SAMPLE_ROWS = 100


class DialectOptions(TypedDict, total=False):
    """The keys of a `Dialect`, as a caller states them for one file."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    date_format: str | None
    sheet: str | None


def overridden(dialect: Dialect, options: DialectOptions) -> Dialect:
    keys: dict[str, Any] = {key: getattr(dialect, key) for key in Dialect.__struct_fields__}
    keys |= {key: each for key, each in options.items() if each is not None}
    return load_dialect(**keys)


def open_table(source: Source, dialect: Dialect) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return frame.read(source, dialect)
    if not isinstance(source, Path | str):
        raise InputError(f"expected a path or a DataFrame, not a {type(source).__name__}", "data")
    return read_path(Path(source), dialect)


def open_long_table(source: Source, spec: Spec, dialect: Dialect | None = None) -> Table:
    """A row for each alternative, whatever the layout."""
    data, own = spec.data, spec.alternatives.features()
    dialect = dialect or data
    if isinstance(source, WideTable):
        return source
    if data.layout == "wide":
        return WideTable(open_table(source, dialect), data, (each.name for each in own))
    if not data.offers or not _has_field(source, dialect, data.offers):
        return open_table(source, dialect)
    of_searches = *data.set_columns, data.group, data.user, data.time, data.weight, *data.keep
    of_offers = data.alternative_id, data.choice, data.clicks, data.position, data.available
    return unnested(
        "the DataFrame" if isinstance(source, pd.DataFrame) else Path(str(source)).name,
        records_of(source, dialect),
        Notation(dialect),
        offers=data.offers,
        search_fields=filter(None, (*of_searches, *(f.name for f in spec.context.features()))),
        offer_fields=dict.fromkeys(filter(None, of_offers)) | {f.name: f.expression for f in own},
    )


def records_of(source: Source, dialect: Dialect) -> Records:
    """Each row's nested fields; none from a format that is flat."""
    if isinstance(source, pd.DataFrame):
        return zip(source.index, source.to_dict("records"), strict=True)
    return read_records(Path(source), dialect) if isinstance(source, Path | str) else iter(())


def _has_field(source: Source, dialect: Dialect, name: str) -> bool:
    """A table without the array of offers is taken to be flat already."""
    head = source[:_SAMPLE_ROWS] if isinstance(source, pd.DataFrame) else source
    first_records = islice(records_of(head, dialect), _SAMPLE_ROWS)
    return any(name.partition(".")[0] in record for _, record in first_records)
