"""Parquet: one file, or a folder of them, as Spark and warehouses export."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import dataset, parquet
from pyarrow.fs import LocalFileSystem

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.column import is_text
from choicerank.training.tables.formats.cells import plain
from choicerank.training.tables.formats.streams import reading
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table

# These keep the files of rows that were since changed or deleted, which would be read as well.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def read(path: Path, dialect: Dialect) -> Table:
    texts = [field.name for field in parquet.read_schema(path) if is_text(field.type)]
    file = parquet.ParquetFile(path, read_dictionary=texts)
    names, size = file.schema_arrow.names, file.metadata.num_rows
    return _table(path, dialect, names, size, lambda name: file.read([name]))


def read_folder(path: Path, dialect: Dialect) -> Table:
    """A folder named `market=FR` gives its rows that column. `_SUCCESS` and the like are passed."""
    for log, name in _TABLE_LOGS.items():
        if (path / log).exists():
            raise InputError(f"{path} is a {name} table: export its current rows as Parquet")
    open_dataset = partial(
        dataset.dataset, path.resolve(), format="parquet", filesystem=LocalFileSystem()
    )
    try:
        found = open_dataset(partitioning="hive")
        schemas = [part.physical_schema for part in found.get_fragments()]
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is a folder, so must hold only Parquet files: {error}") from None
    if not schemas:
        raise InputError(f"{path} is a folder with no Parquet file in it")
    # Arrow would take the first file's columns for all, and the partition 007 for the number 7.
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    keys = [pa.field(name, pa.string()) for name in found.schema.names if name not in stored.names]
    parts = open_dataset(
        schema=pa.schema([*stored, *keys]),
        partitioning=dataset.partitioning(pa.schema(keys), flavor="hive"),
    )

    def read_column(name: str) -> pa.Table:
        return parts.to_table({name: dataset.field(name)})

    return _table(path, dialect, parts.schema.names, parts.count_rows(), read_column)


def read_records(path: Path, _: Dialect) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's number and fields, of a file or a folder."""
    parts = dataset.dataset(
        path.resolve(), format="parquet", filesystem=LocalFileSystem(), partitioning="hive"
    )
    batches = parts.to_batches(batch_size=1000, batch_readahead=1, fragment_readahead=1)
    return enumerate((row for batch in batches for row in batch.to_pylist()), start=1)


def write(table: pa.Table, stream: pa.NativeFile) -> None:
    parquet.write_table(table, stream)


def _table(
    path: Path, dialect: Dialect, names: list[str], size: int, read: Callable[[str], pa.Table]
) -> Table:
    def cells(name: str) -> pa.ChunkedArray:
        with reading(path, dialect):
            return plain(read(name).column(0))

    columns = [(name, partial(cells, name)) for name in names]
    return Table(path.name, columns, range(1, size + 1), Notation(dialect))
