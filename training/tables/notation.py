"""Numbers and dates as people write them. A column that can be read in two ways is refused."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Kind
from choicerank.service.scoring.requests.encoding import SECONDS_A_DAY, days_of
from choicerank.service.scoring.requests.numbers import minutes_of
from choicerank.training.spec import Dialect

# Only in a column of numbers or dates: among categories, NA may be an airline.
_GAPS = pa.array(["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "-"])
_SPACES = " '’\u00a0\u202f"
_UNIT = "(?:[$€£¥]|eur|usd|gbp|chf|km|kg|minutes|mins?)"
_OTHER_MARK = {".": ",", ",": "."}


class Unreadable(ValueError):
    def __init__(self, bad: Array, cause: str) -> None:
        super().__init__(cause)
        self.bad = bad


@dataclass(frozen=True)
class Notation:
    dialect: Dialect
    evident_decimal: str | None = None  # from values such as 12,5 elsewhere in the file
    point_by_default: bool = True  # nothing hints that 1.234 could be a thousand and more

    @classmethod
    def of_text(
        cls, dialect: Dialect, separator: str | None, sample: Iterable[pa.ChunkedArray]
    ) -> Self:
        cells = pa.chunked_array([chunk for each in sample for chunk in each.chunks], pa.string())
        point, comma = (
            pc.any(
                pc.match_substring_regex(cells, rf"^\s*-?\d+[{mark}](\d\d?|\d{{4,}})\s*$")
            ).as_py()
            for mark in ".,"
        )
        if point and not comma:
            return cls(dialect, ".")
        if comma and not point and separator not in (",", None):
            return cls(dialect, ",", point_by_default=False)
        return cls(dialect, None, point_by_default=separator != ";" and (point or not comma))

    def plain_numbers(self, cells: pa.ChunkedArray) -> Array | None:
        """The quick way, for text that is all numbers as a program writes them."""
        if self.dialect.decimal != "," and self.point_by_default:
            with suppress(pa.ArrowException):
                numbers: Array = cells.cast(pa.float64()).to_numpy()
                return numbers
        return None

    def numbers(self, texts: pa.Array) -> Array:
        texts = pc.replace_substring(pc.utf8_lower(_without_gaps(texts)), "−", "-")
        texts = pc.replace_substring_regex(texts, "^(true|yes|t|y)$", "1")
        texts = pc.replace_substring_regex(texts, "^(false|no|f|n)$", "0")
        signs = pc.extract_regex(texts, f"(?P<sign>{_UNIT})").drop_null().field(0).unique()
        if len(signs) == 1:  # amounts in several currencies or units cannot be compared
            texts = pc.replace_substring_regex(texts, f"[{_SPACES}]?{_UNIT}[{_SPACES}]?", "")
        stated = self.dialect.decimal
        readings = {mark: _read_numbers(texts, mark) for mark in stated or ".,"}
        only_points = self.point_by_default and not pc.any(pc.match_substring(texts, ",")).as_py()
        likely = readings.get(self.evident_decimal or ("." if only_points else ""))
        if likely is not None and not _unread(texts, likely).any():
            return likely
        return _only_reading(
            texts,
            list(readings.values()),
            "which is not a number" + (f" with the decimal mark {stated!r}" if stated else ""),
            "which may have a decimal or a thousands mark: " + how_to_state("decimal", ".", ","),
        )

    def minutes(self, texts: pa.Array) -> Array:
        spelt = np.array([text and minutes_of(text) for text in texts.to_pylist()], np.float64)
        is_plain = np.isnan(spelt)
        return np.where(is_plain, self.numbers(pc.if_else(is_plain, texts, None)), spelt)

    def days(self, texts: pa.Array) -> Array:
        texts = _without_gaps(texts)
        written, stated = texts.to_pylist(), self.dialect.date_format
        iso = np.array([_iso_days(text) for text in written], dtype=np.float64)
        others = texts.filter(_unread(texts, iso)).to_pylist()
        formats = [stated] if stated else _likely_formats(others)
        readings = [_read_dates(written, each) for each in formats]
        return _only_reading(
            texts,
            [np.where(np.isnan(reading), iso, reading) for reading in readings] or [iso],
            f"which is not a date like {stated or '2027-03-14'} "
            "(see date_format under [data], or --date-format)",
            "which may be day or month first: "
            + how_to_state("date_format", "%d/%m/%Y", "%m/%d/%Y"),
        )


def how_to_state(key: str, *examples: str) -> str:
    """The end of a message that asks for a key of the dialect."""
    values = " or ".join(f'"{each}"' for each in examples)
    return f"set {key}, such as {values}, under [data] or with --{key.replace('_', '-')}"


def apparent_kind(texts: pa.Array) -> Kind:
    """By nine values in ten, so that a stray one is later named, not made a category."""
    texts = _without_gaps(texts).drop_null()

    def share(pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(texts, pattern, ignore_case=True)).as_py() or 0.0

    unit = f"[{_SPACES}]?{_UNIT}?[{_SPACES}]?"
    digits = rf"(\d+([.,{_SPACES}]\d\d\d)*([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?"
    if share(f"^([+−-]?{unit}[+−-]?{digits}{unit}|true|false)$") >= 0.9 and not share(r"^0\d+$"):
        return "numeric"
    part = r"(\d\d?|[a-z]{3,9})"
    dates = rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{part}[-/. ]{part},?[-/. ]\d{{4}})([ T,]|$)"
    return "date" if share(dates) >= 0.9 else "categorical"


def _without_gaps(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _GAPS), None, texts)


def _unread(texts: pa.Array, reading: Array) -> Array:
    unread: Array = np.isnan(reading) & texts.is_valid().to_numpy(zero_copy_only=False)
    return unread


def _only_reading(texts: pa.Array, readings: list[Array], unreadable: str, ambiguous: str) -> Array:
    complete = [reading for reading in readings if not _unread(texts, reading).any()]
    if not complete:
        raise Unreadable(min((_unread(texts, each) for each in readings), key=np.sum), unreadable)
    for other in complete[1:]:
        if (differs := (other != complete[0]) & ~np.isnan(other)).any():
            raise Unreadable(differs, ambiguous)
    return complete[0]


def _read_numbers(texts: pa.Array, mark: str) -> Array:
    """NaN where a text is no number with this decimal mark."""
    thousands = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    whole = rf"(\d+|[1-9]\d?\d?({thousands}\d\d\d)+)"
    number = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
    valid = pc.if_else(pc.match_substring_regex(texts, number), texts, None)
    plain = pc.replace_substring(pc.replace_substring_regex(valid, thousands, ""), mark, ".")
    numbers: Array = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


def _iso_days(text: str | None) -> float | None:
    try:
        return days_of(text)
    except ValueError:
        return None


def _likely_formats(written: list[str]) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a value overrules dayfirst
        guessed = {
            guess_datetime_format(text[:60], dayfirst=first)
            for text in written[:20]
            for first in (False, True)
        }
    dated = (each for each in guessed if each and "%d" in each and "%Y" in each)
    # Nobody puts the day between the year and the month, nor the month first between dots.
    return sorted(each for each in dated if each[:2] + each[3:5] != "%Y%d" and each[:3] != "%m.")


def _read_dates(written: list[str | None], date_format: str) -> Array:
    try:
        moments = pd.to_datetime(written, format=date_format, errors="coerce").tz_localize(None)
    except ValueError:  # a format that is none, or several time zones
        return np.full(len(written), np.nan)
    seconds: Array = (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return seconds / SECONDS_A_DAY
