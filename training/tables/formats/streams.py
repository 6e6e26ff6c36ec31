"""Opening a file, and naming what goes wrong while it is read."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.notation import how_to_state

_BROKEN = UnicodeError, pa.ArrowException, OSError, EOFError, zipfile.BadZipFile, zlib.error


@contextmanager
def text_lines(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    marked = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with io.TextIOWrapper(pa.input_stream(path), marked) as lines:
        yield lines


@contextmanager
def reading(path: Path, dialect: Dialect) -> Iterator[None]:
    try:
        yield
    except _BROKEN as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            fix = how_to_state("encoding", "cp1252", "utf-16")
            raise InputError(f"{path} is not {dialect.encoding} text: {fix}") from None
        raise InputError(f"cannot read {path}: {error}") from None
