"""Values of any stored type, as the few types that `Column` reads."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like, is_object_dtype

from choicerank.training.tables.column import ITEM_MARK, is_text

_BINARY = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


def cells_of(values: Any) -> pa.ChunkedArray:
    """From Python objects or a Series."""
    with suppress(pa.ArrowException, OverflowError, TypeError):  # of mixed types
        cells = pa.array(values, from_pandas=True)
        # Arrow would move datetimes of several time zones into one.
        zoned = pa.types.is_timestamp(cells.type) and is_object_dtype(values)
        kind = getattr(cells.type, "value_type", cells.type)
        if not zoned and not isinstance(kind, pa.BaseExtensionType):
            return plain(cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells]))
    if all(_is_array(value) or pd.isna(value) is True for value in values):
        arrays = [list(map(text_of, value)) if _is_array(value) else None for value in values]
        return pa.chunked_array([arrays], pa.list_(pa.string()))
    return as_text(values)


def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A duration becomes text, since its unit is anyone's guess."""
    kind = cells.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return cells.cast(pa.dictionary(kind.index_type, pa.string()))
    if pa.types.is_dictionary(kind) and not is_text(kind):
        return plain(cells.cast(kind.value_type))
    if pa.types.is_string_view(kind):
        return cells.cast(pa.string())
    if any(check(kind) for check in _BINARY):
        with suppress(pa.ArrowInvalid):  # bytes that are no text, such as a hash
            return cells.cast(pa.string())
        return as_text(value.hex() if value else None for value in cells.to_pylist())
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_duration(kind):
        return as_text(cells.to_pylist())
    return cells


def as_text(values: Iterable[Any]) -> pa.ChunkedArray:
    return pa.chunked_array([[text_of(value) for value in values]], pa.string())


def text_of(value: Any) -> str | None:
    if _is_array(value):
        return "".join(f"{text_of(item) or ''}{ITEM_MARK}" for item in value)
    return None if pd.isna(value) is True else str(value)


def _is_array(value: Any) -> bool:
    return is_list_like(value) and not isinstance(value, dict)
