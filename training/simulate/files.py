"""Writing a simulation to a folder, a block at a time."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import tomli_w
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from choicerank.training.simulate.shop import Shop

SPEC_FILE = "spec.toml"
SHOP_FILES = "searches.jsonl", "events.csv", "truth.csv"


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


def write_shop(shop: Shop, folder: Path) -> None:
    log, events, truth = (folder / name for name in SHOP_FILES)
    with log.open("wb") as lines:
        for at, searches in enumerate(shop.blocks()):
            lines.write(msgspec.json.Encoder().encode_lines(searches.records()))
            shares = searches.table()[["search_id", "hotel_id", "true_probability"]]
            for table, path in (shop.events(searches), events), (shares, truth):
                table.to_csv(path, mode="a", header=not at, index=False)
