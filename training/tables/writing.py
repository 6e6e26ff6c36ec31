"""Writing a table in the format that its file's name asks for."""

import uuid
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.training.tables.formats import FORMATS, suffix_of


def check_output(path: Path) -> None:
    """Worth calling before long work."""
    _writer_for(path)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """The file appears whole or not at all, and none of its text runs in a spreadsheet."""
    write = _writer_for(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with pa.output_stream(draft) as stream:
            write(pa.Table.from_pandas(frame, preserve_index=False), stream)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _writer_for(path: Path) -> Callable[[pa.Table, pa.NativeFile], None]:
    named = FORMATS.get(suffix_of(path))
    if named and named.write and (named.is_text or path.suffix != ".gz"):
        return named.write
    suffixes = ", ".join(suffix for suffix, each in FORMATS.items() if each.write)
    raise InputError(f"cannot write {path}: end its name in one of {suffixes}, .csv.gz")
