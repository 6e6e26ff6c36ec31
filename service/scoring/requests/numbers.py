"""Numbers that a log writes as text, as flight feeds do with fares, durations and times of day."""

import re
from contextlib import suppress
from datetime import timedelta

import msgspec

MINUTES = "minutes"  # the unit whose values may be durations or clock times

_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_DECIMAL = re.compile(r"-?\d{1,18}(\.\d{1,18})?", re.ASCII)


def minutes_of(text: str) -> float | None:
    """Of an ISO 8601 duration such as PT2H35M, or of 2:35."""
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = map(int, clock.groups("0"))
        return 60 * hours + minutes + seconds / 60
    with suppress(msgspec.ValidationError):
        return msgspec.convert(text, timedelta).total_seconds() / 60
    return None


def number_in(text: str, unit: str | None = None) -> float | str:
    """Text that holds no number comes back, to be refused with its place."""
    if _DECIMAL.fullmatch(text):
        return float(text)
    minutes = minutes_of(text) if unit == MINUTES else None
    return text if minutes is None else minutes
