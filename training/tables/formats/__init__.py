"""The file formats. To add one, write its module here and list it in `FORMATS`."""

import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.formats import delimited, json_lines, parquet, svmlight, xlsx
from choicerank.training.tables.formats.limits import check_packing
from choicerank.training.tables.formats.streams import reading
from choicerank.training.tables.table import Table

Reader = Callable[[Path, Dialect], Table]
Records = Iterator[tuple[Any, dict[str, Any]]]  # each row's label and nested fields


class Format(NamedTuple):
    read: Reader
    write: Callable[[pa.Table, pa.NativeFile], None] | None = None
    is_text: bool = True  # so its name may go on with .gz
    read_records: Callable[[Path, Dialect], Records] | None = None


_JSON_LINES = Format(json_lines.read, json_lines.write, read_records=json_lines.read_records)
_PARQUET = Format(parquet.read, parquet.write, is_text=False, read_records=parquet.read_records)
FORMATS = {
    ".csv": Format(delimited.read, partial(delimited.write, separator=",")),
    ".tsv": Format(delimited.read, partial(delimited.write, separator="\t")),
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".parquet": _PARQUET,
    ".pq": _PARQUET,
    ".xlsx": Format(xlsx.read, xlsx.write, is_text=False),
    ".svm": Format(svmlight.read),
    ".svmlight": Format(svmlight.read),
    ".libsvm": Format(svmlight.read),
}
_UNREAD = ".xls", ".ods", ".json", ".zip"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_path(path: Path, dialect: Dialect) -> Table:
    with reading(path, dialect):
        return _format_of(path, dialect).read(path, dialect)


def read_records(path: Path, dialect: Dialect) -> Records:
    """Nothing, if the format cannot nest."""
    with reading(path, dialect):
        if read := _format_of(path, dialect).read_records:
            yield from read(path, dialect)


def _format_of(path: Path, dialect: Dialect) -> Format:
    if path.is_dir():
        return _PARQUET._replace(read=parquet.read_folder)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if suffix_of(path) in _UNREAD:
        raise InputError(f"cannot read {path}: save it as CSV, Parquet, JSON Lines or xlsx")
    check_packing(path)
    if tarfile.is_tarfile(path):
        raise InputError(f"{path} is a tar archive: unpack it with tar -xf, and name the table")
    if named := FORMATS.get(suffix_of(path)):
        return named
    return FORMATS[".svm" if svmlight.starts_with_a_query(path, dialect) else ".csv"]
