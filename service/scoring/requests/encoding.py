"""Field values to matrix columns. Requests and tables both come through here.

A number stays itself and a date becomes days since 1970, both NaN where missing. A category
becomes its level's code, and a list becomes a 0/1 column for each level.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

import numpy as np

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature

UNKNOWN = 0  # the code of a rare or unseen level; `levels[k]` has code k + 1
SECONDS_A_DAY = 86_400

_WHOLE_DECIMAL = re.compile(r"(-?\d+)\.0+")
_TRUTH = {"true": "1", "false": "0"}

# Takes one feature's values, None where missing, and gives `feature.width` columns of numbers.
ColumnEncoder = Callable[[Any], Sequence[Any]]


def level_of(value: object) -> str:
    """One spelling for a category: 3, 3.0 and "3" agree, as do "AF" and " af". A gap is ""."""
    text = "" if value is None else normalize("NFKC", str(value)).strip().casefold()
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else _TRUTH.get(text, text)


def levels_in(value: object, separator: str) -> set[str]:
    """The levels of a list, given as an array or as separated text."""
    parts = value.split(separator) if isinstance(value, str) else value
    items = parts if isinstance(parts, list | tuple) else [parts]
    return {level_of(item) for item in items} - {""}


def days_of(value: str | datetime | None) -> float | None:
    """An ISO 8601 date as days since 1970, by the clock as written: 09:00 is morning anywhere."""
    if value is None:
        return None
    moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    return moment.replace(tzinfo=UTC).timestamp() / SECONDS_A_DAY


class _Codes(dict[object, int]):
    """Level codes. The usual spellings are keys, so most look-ups never reach Python code."""

    def __init__(self, levels: Sequence[str]) -> None:
        for code, level in enumerate(levels, start=1):
            spellings = [level, level.upper(), level.title()]
            self.update({text: code for text in spellings if level_of(text) == level})
            if level.isdecimal() and len(level) < 16 and str(int(level)) == level:
                self[int(level)] = code

    def __missing__(self, value: object) -> int:
        return self.get(level_of(value), UNKNOWN)


def column_encoder(feature: Feature, where: str = "") -> ColumnEncoder:
    """`where` comes before the field's name in an error, with `{}` for the value's place."""
    code_of = _Codes(feature.levels).__getitem__

    def numbers(values: Sequence[Any]) -> Sequence[Any]:
        return (values,)

    def categories(values: Sequence[Any]) -> Sequence[Any]:
        return (list(map(code_of, values)),)

    def dates(values: Sequence[Any]) -> Sequence[Any]:
        days = []
        for at, value in enumerate(values):
            try:
                days.append(days_of(value))
            except ValueError:
                field = where.format(at) + feature.name
                raise InputError("expected an ISO 8601 date such as 2027-03-14", field) from None
        return (days,)

    def lists(values: Sequence[Any]) -> Sequence[Any]:
        flags = np.zeros((1 + feature.width, len(values)), dtype=np.uint8)
        for row, value in enumerate(values):
            for level in levels_in(value, feature.separator):
                flags[code_of(level), row] = 1
        return list(flags[1:])

    encoders = {"numeric": numbers, "categorical": categories, "date": dates, "list": lists}
    return encoders[feature.kind]
