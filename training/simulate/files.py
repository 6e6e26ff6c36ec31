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
    with (ParquetWriter if path.suffix == ".parquet" else CSVWriter)(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_spec(spec: dict[str, Any], table: Path) -> None:
    """Beside its table."""
    located = spec | {"data": {"path": table.name} | spec["data"]}
    table.with_name(SPEC_FILE).write_text(tomli_w.dumps(located), encoding="utf-8")
