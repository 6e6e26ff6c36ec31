"""An item's record: how it fared against what its places on the page would earn, and its price.

A release holds each item's totals in one table, which workers share through the page cache.
"""

from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.sources.base import Files, Search, Source, derived_number

TOTALS = ("bookings", "expected bookings", "clicks", "expected clicks", "log price", "priced")
_RECORD = "{}: booking lift", "{}: click lift", "{}: exposure"
_PRICE = "{}: price against usual"
_PRIOR = 2.0  # outcomes: an item that was seen a few times stays near the average


class Columns(NamedTuple):
    """Of the matrix, for one feature of items. Without a price, the last two are -1."""

    key: int
    record: int
    price: int
    price_against_usual: int


class Items(Source):
    """A table is `[1 + total, item]`, and its first row has the items' keys in order."""

    def __init__(self, schema: Schema, files: Files) -> None:
        self.tables = [
            (columns, files.mapped(file_name(at))) for at, columns in enumerate(columns_of(schema))
        ]

    @staticmethod
    def features(schema: Schema) -> Schema:
        own, price = list[Feature](), _price(schema)
        for each in _items(schema):
            own += [derived_number(name.format(each.name)) for name in _RECORD]
            if price:  # it rises with the price, so it must be monotone as the price is
                own.append(derived_number(_PRICE.format(each.name), monotone=price.monotone))
        return Schema(alternatives=tuple(own))

    def derive(self, search: Search) -> None:
        self.fill(search.matrix)

    def fill(self, matrix: Array) -> None:
        for columns, table in self.tables:
            write_records(matrix, looked_up(table, matrix[:, columns.key]), *columns[1:])


def file_name(at: int) -> str:
    return f"items{at}.npy"


def columns_of(schema: Schema) -> list[Columns]:
    column, price = schema.column, _price(schema)
    return [
        Columns(
            key=column(each.name),
            record=column(_RECORD[0].format(each.name)),
            price=column(price.name) if price else -1,
            price_against_usual=column(_PRICE.format(each.name)) if price else -1,
        )
        for each in _items(schema)
    ]


def looked_up(table: Array, keys: Array) -> Array:
    """`[total, key]`, all zero for an item that the table lacks."""
    places = table[0].searchsorted(keys).clip(max=table.shape[1] - 1)
    found = table.take(places, 1)
    totals: Array = found[1:] * (found[0] == keys)
    return totals


def _items(schema: Schema) -> list[Feature]:
    return [each for each in schema.alternatives if each.kind == "item"]


def _price(schema: Schema) -> Feature | None:
    return next((each for each in schema.alternatives if each.name == schema.price), None)


@kernel
def write_records(matrix: Array, totals: Array, first: int, price: int, against: int) -> None:
    """Results are rounded to float32, in which training keeps them."""
    for at, row in enumerate(matrix):
        bookings, expected_bookings, clicks, expected_clicks, log_price, priced = totals[:, at]
        row[first] = np.float32(np.log((bookings + _PRIOR) / (expected_bookings + _PRIOR)))
        row[first + 1] = np.float32(np.log((clicks + _PRIOR) / (expected_clicks + _PRIOR)))
        row[first + 2] = np.float32(np.log1p(expected_bookings + expected_clicks))
        if price >= 0:
            above = np.log(max(row[price], 1e-9)) * priced - log_price
            row[against] = np.float32(above / (priced + 1)) if np.isfinite(above) else 0.0
