"""Writing a simulation to a folder, a block at a time."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import tomli_w
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

SPEC_FILE = "spec.toml"


def write_blocks(blocks: Iterable[pd.DataFrame | pa.Table], path: Path) -> None:
    """As Parquet or CSV, by the path's suffix."""
    tables = map(pa.table, blocks)
    first = next(tables)
    with _writer(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _writer(path: Path, schema: pa.Schema) -> CSVWriter | ParquetWriter:
    if path.suffix != ".parquet":
        return CSVWriter(path, schema)
    # Statistics and dictionaries of numbers would double the time and save little space.
    texts = [field.name for field in schema if not pa.types.is_primitive(field.type)]
    return ParquetWriter(
        path, schema, compression="zstd", use_dictionary=texts, write_statistics=False
    )


def write_spec(spec: dict[str, Any], table: Path) -> None:
    """Beside its table."""
    located = spec | {"data": {"path": table.name} | spec["data"]}
    table.with_name(SPEC_FILE).write_text(tomli_w.dumps(located), encoding="utf-8")
