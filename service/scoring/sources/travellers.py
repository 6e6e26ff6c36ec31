"""What a traveller's earlier bookings say about each offer.

For a category or an item: how often they booked this level, how often lately, and whether last
time. For a number: what they usually booked, and the offer's distance from that.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.features import HUGE
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.decoding import optional, record_type
from choicerank.service.scoring.requests.matrix import MatrixBuilder, row_order
from choicerank.service.scoring.sources.base import Files, Search, Source, derived_number

MAX_HISTORY = 200
BOOKINGS = "past bookings"
_OF_A_LEVEL = "{}: share of past bookings", "{}: share of recent bookings", "{}: same as last time"
_DISTANCE, _USUAL = "{}: distance from usual", "{}: usually booked"
_MOST_LABELS, _MOST_NUMBERS = 8, 16
_FADING = 0.75  # the weight of a booking against the one after it
_PRIOR_BOOKINGS = 1.0  # a short past says less

_WHEN = Annotated[
    datetime | float | None, Meta(description="When. Without it, the oldest booking comes first.")
]
_TIME = attrgetter("time")


class Travellers(Source):
    """`past` is the schema of an earlier booking: the fields that are remembered."""

    takes_bookings = True

    def __init__(self, schema: Schema, files: Files | None = None) -> None:
        labels, numbers = _remembered(schema)
        self.past = Schema(alternatives=(*numbers, *labels))
        self._sent = optional(row_order(self.past.alternatives))
        ignored = (each for each in schema.sent.alternatives if each not in (*labels, *numbers))
        self._fields = [
            each for each in self._sent + optional(list(ignored)) if each.name != "time"
        ]
        self._build = MatrixBuilder(self.past, "history").build
        column, spans = schema.column, schema.columns()
        self._count = column(BOOKINGS)
        self._labels = _table(
            [(column(each.name), column(_OF_A_LEVEL[0].format(each.name))) for each in labels]
        )
        distances = (spans.get(_DISTANCE.format(each.name), [-1])[0] for each in numbers)
        self._numbers = _table(
            [
                (column(_USUAL.format(each.name)), column(each.name), next(distances))
                for each in numbers
            ]
        )

    @staticmethod
    def features(schema: Schema) -> Schema:
        """A distance from a monotone feature would let a worse value score better."""
        labels, numbers = _remembered(schema)
        own = [name.format(each.name) for each in labels for name in _OF_A_LEVEL]
        own += [_DISTANCE.format(each.name) for each in numbers if not each.monotone]
        usual = (derived_number(_USUAL.format(each.name), unit=each.unit) for each in numbers)
        return Schema(
            alternatives=tuple(map(derived_number, own)), context=(derived_number(BOOKINGS), *usual)
        )

    def history_fields(self) -> Sequence[Feature]:
        return [Feature(name="time", kind="date", optional=True), *self._sent]

    def history_type(self, *, exact: bool) -> Any:
        first, last = [("id", str | int | None, None)], [("time", _WHEN, None)]
        booking = record_type("Booking", self._fields, first, last, exact=exact)
        described = Meta(max_length=MAX_HISTORY, description="The user's earlier bookings.")
        return Annotated[list[booking], described]  # type: ignore[valid-type]

    def derive(self, search: Search) -> None:
        past, _ = self._build(list(map(astuple, _in_order(search.request.history))), ())
        _recall(search.matrix, past, self._labels, self._numbers, self._count)

    def fill(self, matrix: Array, offsets: Array, past: Array, starts: Array, stops: Array) -> None:
        """Of many sets, each with its own rows of `past`, the oldest first."""
        _recall_each(matrix, offsets, past, starts, stops, self._labels, self._numbers, self._count)


def _remembered(schema: Schema) -> tuple[list[Feature], list[Feature]]:
    own = [each for each in schema.alternatives if not each.derived and each.name != "time"]
    labels = [each for each in own if each.kind in ("categorical", "item")]
    numbers = [each for each in own if each.kind == "numeric"]
    numbers.sort(key=lambda each: each.name != schema.price)
    return labels[:_MOST_LABELS], numbers[:_MOST_NUMBERS]


def _table(rows: list[Any]) -> Array:
    return np.array(rows, np.int64).reshape(len(rows), -1 if rows else 3)


def _in_order(history: list[Any]) -> list[Any]:
    try:
        return sorted(history, key=_TIME)
    except TypeError:  # of several kinds, or with none
        kinds = [type(each.time) for each in history]
    if odd := [at for at, kind in enumerate(kinds) if kind is not kinds[0]]:
        cause = "give every booking a date, or every one a number, or none a time"
        raise InputError(cause, f"history[{odd[0]}].time")
    if kinds[0] is not datetime:
        return history
    return sorted(history, key=lambda each: each.time.replace(tzinfo=each.time.tzinfo or UTC))


@kernel
def _recall_each(
    matrix: Array,
    offsets: Array,
    past: Array,
    starts: Array,
    stops: Array,
    labels: Array,
    numbers: Array,
    count: int,
) -> None:
    for at in range(len(starts)):
        rows = matrix[offsets[at] : offsets[at + 1]]
        _recall(rows, past[starts[at] : stops[at]], labels, numbers, count)


@kernel
def _recall(rows: Array, past: Array, labels: Array, numbers: Array, count: int) -> None:
    """Results are rounded to float32, in which training keeps them."""
    rows[:, count] = len(past)
    for at in range(len(numbers)):
        _recall_number(rows, past[:, at], numbers[at, 0], numbers[at, 1], numbers[at, 2])
    for at in range(len(labels)):
        _recall_label(rows, past[:, len(numbers) + at], labels[at, 0], labels[at, 1])


@kernel
def _recall_number(rows: Array, booked: Array, usual: int, column: int, distance: int) -> None:
    total, known = 0.0, 0
    for value in booked:
        if abs(value) < HUGE:  # and so no gap
            total, known = total + value, known + 1
    mean, confidence = total / known if known else np.nan, known / (known + _PRIOR_BOOKINGS)
    for row in rows:
        row[usual] = np.float32(mean)
        if distance >= 0:
            gap = abs(row[column] - mean)
            row[distance] = np.float32(confidence * gap) if gap < HUGE else 0.0


@kernel
def _recall_label(rows: Array, booked: Array, column: int, first: int) -> None:
    for row in rows:
        times, recent, same = 0.0, 0.0, False
        for value in booked:
            same = value == row[column] and value != 0  # two unknown levels need not be one
            times, recent = times + same, _FADING * recent + (1 - _FADING) * same
        row[first] = np.float32(times / (len(booked) + _PRIOR_BOOKINGS))
        row[first + 1], row[first + 2] = np.float32(recent), same
