"""Field values to matrix columns. Requests and tables both come through here.

A number stays itself and a date becomes days since 1970, both NaN where missing. A category
becomes its level's code, and a list becomes a 0/1 column for each level. An item becomes a
hash of its id.
"""

import re
from collections.abc import Callable, Container, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal
from unicodedata import normalize
from zlib import crc32

import numpy as np

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature

UNKNOWN = 0  # the code of a rare or unseen level; `levels[k]` has code k + 1
SECONDS_A_DAY = 86_400

_LONGEST_RUN = 200  # of characters that are normalised together
_RUN = re.compile(rf"[\x00-\x7f]?[^\x00-\x7f]{{1,{_LONGEST_RUN}}}")
_WHOLE_DECIMAL = re.compile(r"(-?\d+)\.0+")
_TRUTH = {"true": "1", "false": "0"}
# Numbers that have other spellings. 007, +33 and 1E5 are codes, and 1,234 may be a thousand.
_NUMBER = re.compile(
    r"""[+-]? (0|[1-9]\d*)? \.\d+ (e[+-]?\d\d?)?
      | [+-]? \d e[+-]\d\d?
      | -? (?![1-9]\d?\d?,\d\d\d$) (0|[1-9]\d*) ,\d+
      | -0""",
    re.VERBOSE | re.ASCII,
)
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_FLOAT_DIGITS, _FLOAT_WHOLE_DIGITS = 19, 9  # a number with more is kept digit for digit
_IDLE_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(\.0+)?$|(?<=\d\d:\d\d:\d\d)\.0+$")

# Takes one feature's values, None where missing, and gives `feature.width` columns of numbers.
ColumnEncoder = Callable[[Any], Sequence[Any]]


def normalised(form: Literal["NFKC", "NFKD"], text: str) -> str:
    """Unicode normalisation in linear time: in one piece, a run of accents costs its square."""
    if len(text) <= _LONGEST_RUN:
        return normalize(form, text)
    return _RUN.sub(lambda run: normalize(form, run[0]), text)


def level_of(value: object, stored: Container[str] = ()) -> str:
    """One spelling for a category: 4.5 and "4.50" agree, as do "AF" and " af". A gap is "".

    `stored` are a release's levels. Format 1 may hold "4.50" beside "4.5", and they stay apart.
    """
    text = _as_written(value)
    return text if text in stored else _canonical(text)


def _as_written(value: object) -> str:
    """Less case, outer spaces and a final ".0". Format 1 stored its levels so."""
    if value is None or (isinstance(value, float) and value != value):
        return ""
    text = normalised("NFKC", str(value)).strip().casefold()
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else _TRUTH.get(text, text)


def _canonical(text: str) -> str:
    if not text[-1:].isdigit():
        return text
    if _NUMBER.fullmatch(text):
        return _shortest(Decimal(text.replace(",", ".")))
    return _IDLE_TIME.sub("", text) if ":" in text else text


def _shortest(number: Decimal) -> str:
    """With no exponent, no final zeros, and none of the noise that a float prints."""
    if not number:
        return "0"
    whole, _, fraction = f"{number:f}".partition(".")
    if not (fraction := fraction.rstrip("0")):
        return whole
    digits = (whole + fraction).lstrip("-0")
    if len(digits) > _FLOAT_DIGITS or number.adjusted() >= _FLOAT_WHOLE_DIGITS:
        return f"{whole}.{fraction}"
    double = float(number)
    single = np.float32(double)  # 4.300000190734863 is the 4.3 of a float32 column
    return np.format_float_positional(single if float(single) == double else double, trim="-")


def levels_in(value: object, separator: str, stored: Container[str] = ()) -> set[str]:
    """The levels of a list, given as an array or as separated text."""
    return {level_of(item, stored) for item in _items(value, separator)} - {""}


def _items(value: object, separator: str) -> Sequence[object]:
    parts = value.split(separator) if isinstance(value, str) else value
    return parts if isinstance(parts, list | tuple) else [parts]


def id_text(value: str | float | None) -> str:
    """An id as it was written. A table turns 22721 into 22721.0 where its column has gaps."""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None or value != value else str(value).removesuffix(".0")


def item_key(value: str | float | None) -> float:
    """A hash of 52 bits, which a float holds exactly. NaN for a gap."""
    text = id_text(value).encode(errors="replace")
    return crc32(text) << 20 | crc32(text[::-1]) >> 12 if text else np.nan


def days_of(value: str | datetime | None) -> float | None:
    """An ISO 8601 date as days since 1970, by the clock as written: 09:00 is morning anywhere."""
    if value is None:
        return None
    moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    return moment.replace(tzinfo=UTC).timestamp() / SECONDS_A_DAY


class _Codes(dict[object, int]):
    """Level codes. The usual spellings are keys, so most look-ups never reach Python code."""

    def __init__(self, levels: Sequence[str]) -> None:
        stored = {level: code for code, level in enumerate(levels, start=1)}
        self._known = {_canonical(level): stored[level] for level in reversed(levels)} | stored
        for level in self._known:
            self.update({each: self.__missing__(each) for each in _usual_spellings(level)})

    def __missing__(self, value: object) -> int:
        return self._known.get(level_of(value, self._known), UNKNOWN)


def _usual_spellings(level: str) -> list[object]:
    spellings: list[object] = [level, level.upper(), level.title()]
    if _JSON_NUMBER.fullmatch(level):
        spellings.append(float(level) if "." in level else int(level))
    return spellings


def list_encoder(feature: Feature) -> Callable[[object], list[int]]:
    """From one list to the codes of its items, gaps left out."""
    code_of, separator = _Codes(feature.levels).__getitem__, feature.separator
    return lambda value: [
        code for item in _items(value, separator) if (code := code_of(item)) or level_of(item)
    ]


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
            for item in _items(value, feature.separator):
                flags[code_of(item), row] = 1
        return list(flags[1:])

    def items(values: Sequence[Any]) -> Sequence[Any]:
        return (list(map(item_key, values)),)

    encoders = {"numeric": numbers, "categorical": categories, "date": dates, "list": lists}
    return encoders.get(feature.kind, items)
