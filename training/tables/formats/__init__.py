"""The file formats. To add one, write its module here and list it in `FORMATS`."""

import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.formats import delimited, json_lines, parquet, svmlight, xlsx
from choicerank.training.tables.formats.limits import check_packing
from choicerank.training.tables.formats.streams import reading
from choicerank.training.tables.table import Table

Reader = Callable[[Path, Dialect], Table]


class Format(NamedTuple):
    read: Reader
    write: Callable[[pa.Table, pa.NativeFile], None] | None = None
    is_text: bool = True  # so its name may go on with .gz


FORMATS = {
    ".csv": Format(delimited.read, partial(delimited.write, separator=",")),
    ".tsv": Format(delimited.read, partial(delimited.write, separator="\t")),
    ".jsonl": Format(json_lines.read, json_lines.write),
    ".ndjson": Format(json_lines.read, json_lines.write),
    ".parquet": Format(parquet.read, parquet.write, is_text=False),
    ".pq": Format(parquet.read, parquet.write, is_text=False),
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
        return _reader_for(path, dialect)(path, dialect)


def _reader_for(path: Path, dialect: Dialect) -> Reader:
    if path.is_dir():
        return parquet.read_folder
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if suffix_of(path) in _UNREAD:
        raise InputError(f"cannot read {path}: save it as CSV, Parquet, JSON Lines or xlsx")
    check_packing(path)
    if tarfile.is_tarfile(path):
        raise InputError(f"{path} is a tar archive: unpack it with tar -xf, and name the table")
    if named := FORMATS.get(suffix_of(path)):
        return named.read
    return svmlight.read if svmlight.starts_with_a_query(path, dialect) else delimited.read
