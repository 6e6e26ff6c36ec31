"""A request's decoded fields to a model's input matrix, in as few steps as can be.

A Python statement for each value would cost more than the model, so each step maps one built-in
function over all the alternatives.
"""

import struct
from collections.abc import Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import UNKNOWN, column_encoder, list_encoder
from choicerank.service.scoring.requests.warnings import RequestWarning, unseen_level

_CACHED_LISTS = 8192
_LONGEST_CACHED = 200  # characters; a caller must not be able to fill the memory

Row = Sequence[Any]


def row_order(features: Sequence[Feature]) -> list[Feature]:
    """The order in which `MatrixBuilder` takes a row's values: the numbers come first."""
    sent = (each for each in features if not (each.derived or each.is_id))
    return sorted(sent, key=lambda feature: feature.kind != "numeric")


class MatrixBuilder:
    """Fills the columns of what was sent. An offer's row starts with its id."""

    def __init__(self, schema: Schema, part: str = "alternatives") -> None:
        self._width = schema.width
        self._own = _Section(schema.alternatives, part + "[{}].", first=1)
        self._shared = _Section(schema.context, "context.", first=0)

    def build(self, offers: Sequence[Row], context: Row) -> tuple[Array, list[RequestWarning]]:
        matrix, edge = np.empty((len(offers), self._width)), self._own.width
        if not offers:
            return matrix, []
        warnings = self._own.fill(matrix, offers)
        if context:
            warnings += self._shared.fill(matrix[:, edge:], [context])
        return matrix, warnings


class _Section:
    """The columns of the alternatives or of the context. One row of values fills every row."""

    def __init__(self, features: tuple[Feature, ...], where: str, *, first: int) -> None:
        columns = Schema(alternatives=features).columns()
        places = dict(enumerate(row_order(features), first))
        numeric = [each for each in places.values() if each.kind == "numeric"]
        places.update((0, each) for each in features if each.is_id)
        self.width = sum(each.width for each in features)
        self._where = where
        self._numbers_of = itemgetter(slice(first, first + len(numeric)))
        self._pack = struct.Struct(f"{len(numeric)}d").pack
        self._number_columns = _as_index([columns[each.name].start for each in numeric])
        self._others = [
            (feature, itemgetter(at), columns[feature.name], _encoder(feature, where))
            for at, feature in places.items()
            if feature.kind != "numeric"
        ]

    def fill(self, matrix: Array, rows: Sequence[Row]) -> list[RequestWarning]:
        warnings = []
        matrix[:, self._number_columns] = self._numbers(rows)
        for feature, value_of, columns, encode in self._others:
            values = list(map(value_of, rows))
            if feature.kind == "list":
                matrix[:, columns.start : columns.stop], unknown = encode(values)
            else:
                (encoded,) = encode(values)
                matrix[:, columns.start] = encoded
                is_suspect = feature.kind == "categorical" and UNKNOWN in encoded
                unknown = np.equal(encoded, UNKNOWN).nonzero()[0] if is_suspect else ()
            if len(unknown):
                warnings += unseen_level(feature, values, unknown, self._where)
        return warnings

    def _numbers(self, rows: Sequence[Row]) -> Array:
        try:
            packed = b"".join(starmap(self._pack, map(self._numbers_of, rows)))
        except struct.error:  # a null, which only the slower way takes
            return np.array(list(map(self._numbers_of, rows)), float)
        return np.frombuffer(packed).reshape(len(rows), -1)


def _as_index(columns: list[int]) -> slice | Array:
    """A slice where the columns are neighbours, which is the quicker to write to."""
    if not columns or columns[-1] - columns[0] == len(columns) - 1:
        return slice(columns[0], columns[-1] + 1) if columns else slice(0)
    return np.array(columns)


def _encoder(feature: Feature, where: str) -> Any:
    return _Flags(feature).encode if feature.kind == "list" else column_encoder(feature, where)


class _Flags(dict[Any, bytes]):
    """A list's 0/1 columns, after one for unknown items. Lists recur, and splitting one is slow."""

    def __init__(self, feature: Feature) -> None:
        self._codes_in = list_encoder(feature)
        self._width = 1 + feature.width

    def encode(self, values: Sequence[Any]) -> tuple[Array, Array]:
        """The flags, and which rows hold an unknown item."""
        try:
            rows = b"".join(map(self.__getitem__, values))
        except TypeError:  # an array, which cannot be a key
            rows = b"".join([self[tuple(each) if type(each) is list else each] for each in values])
        flags = np.frombuffer(rows, np.uint8).reshape(len(values), self._width)
        return flags[:, 1:], flags[:, UNKNOWN].nonzero()[0]

    def __missing__(self, value: object) -> bytes:
        row = bytearray(self._width)
        for code in self._codes_in(value):
            row[code] = 1
        if len(self) >= _CACHED_LISTS:
            self.clear()
        if len(repr(value)) <= _LONGEST_CACHED:
            self[value] = bytes(row)
        return bytes(row)
