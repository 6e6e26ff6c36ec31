"""A request's decoded fields to a model's input matrix, in as few steps as can be."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, compress
from operator import call
from typing import Any

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import column_encoder, levels_in

_CACHED_LISTS = 8192
_LONGEST_CACHED = 200  # characters; a caller must not be able to fill the memory


class MatrixBuilder:
    def __init__(self, schema: Schema) -> None:
        columns, own = schema.columns(), schema.alternatives
        self._width = schema.width
        self._own_width = sum(each.width for each in own)
        self._is_plain = [each.kind != "list" for each in own]
        plain = list(compress(own, self._is_plain))
        self._plain_encoders = [column_encoder(each, "alternatives[{}].") for each in plain]
        self._plain_columns = np.array([columns[each.name].start for each in plain], int)
        self._lists = [
            (at, slice(columns[each.name].start, columns[each.name].stop), _Flags(each))
            for at, each in enumerate(own)
            if each.kind == "list"
        ]
        self._context_encoders = [column_encoder(each, "context.") for each in schema.context]

    def build(self, size: int, fields: Sequence[Sequence[Any]], context: Sequence[Any]) -> Array:
        """`fields` has each feature's values for `size` alternatives, and `context` one of each."""
        matrix = np.empty((size, self._width))
        if not size:
            return matrix
        plain = map(call, self._plain_encoders, compress(fields, self._is_plain))
        values = chain.from_iterable(chain.from_iterable(plain))
        count = size * len(self._plain_encoders)
        matrix.T[self._plain_columns] = np.fromiter(values, float, count).reshape(-1, size)
        for at, columns, flags in self._lists:
            matrix[:, columns] = flags.rows(fields[at])
        shared = map(call, self._context_encoders, zip(context))
        matrix[:, self._own_width :] = [column[0] for columns in shared for column in columns]
        return matrix


class _Flags:
    """A list feature's 0/1 columns. The same few lists recur, and splitting one is slow."""

    def __init__(self, feature: Feature) -> None:
        self._feature = feature
        self._places = {level: at for at, level in enumerate(feature.levels)}
        self._cached_row = lru_cache(_CACHED_LISTS)(self._row)

    def rows(self, values: Sequence[Any]) -> Array:
        keys = [tuple(value) if type(value) is list else value for value in values]
        rows = [
            self._cached_row(key)
            if len(key if type(key) is str else repr(key)) <= _LONGEST_CACHED
            else self._row(key)
            for key in keys
        ]
        return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), len(self._places))

    def _row(self, value: object) -> bytes:
        row = bytearray(len(self._places))
        for level in levels_in(value, self._feature.separator) & self._places.keys():
            row[self._places[level]] = 1
        return bytes(row)
