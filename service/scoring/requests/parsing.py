"""Parsing JSON, with errors that name the field."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from choicerank.service.scoring.errors import InputError

# Strings are matched too, so that the same letters inside one are left alone.
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|Infinity)')
_ENCODE = msgspec.json.Encoder(decimal_format="number").encode
_PARSE = msgspec.json.Decoder(float_hook=float).decode


def to_json(request: Any) -> bytes:
    """From Python objects, numpy's and dates among them."""
    try:
        plain = msgspec.to_builtins(request, builtin_types=[Decimal], enc_hook=_plain)
        body = _ENCODE(plain)
        # msgspec is the quicker by far, but writes NaN and infinity as if they were gaps.
        return json.dumps(plain, default=float).encode() if b"null" in body else body
    except (AttributeError, TypeError, RecursionError, UnicodeEncodeError) as error:
        raise InputError(f"holds what JSON cannot: {error}", "body") from None


def _plain(value: Any) -> Any:
    """Of a pandas timestamp, or of numpy's numbers and arrays."""
    return value.isoformat() if hasattr(value, "isoformat") else value.tolist()


def parse_json(body: bytes) -> Any:
    """Any JSON. NaN and infinity come through as infinite, so that their field can be named."""
    return decoded(_PARSE, body)


def rewritten(body: bytes, change: Callable[[Any], None]) -> bytes:
    """After a change in place. Only JSON with NaN or an overflow needs the slower functions."""
    try:
        change(parsed := msgspec.json.decode(body))
        return _ENCODE(parsed)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        change(parsed := parse_json(body))
        return to_json(parsed)


def decoded(decode: Callable[[bytes], Any], body: bytes) -> Any:
    """The result of a msgspec decoder, or an error that names the field."""
    try:
        return decode(body)
    except msgspec.ValidationError as error:
        raise explained(error) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply", "body") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        # JSON has no NaN or Infinity, yet some encoders write them. An overflow has a path.
        if b"NaN" in body or b"Infinity" in body:
            respelt = _STRING_OR_NAN.sub(lambda found: b"1e999" if found[1] else found[0], body)
            if respelt != body:
                return decoded(decode, respelt)
        raise InputError(f"not valid JSON: {error}", "body") from None


def explained(error: msgspec.ValidationError) -> InputError:
    cause, _, path = str(error).partition(" - at `$")
    field = path.strip(".`")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        return InputError("missing", f"{field}.{missing[1]}".lstrip("."))
    if cause == "Number out of range":
        cause = "must be a finite number"
    cause = cause.replace("bool | float", "a number").replace(
        "bool | int | float | str", "a category"
    )
    return InputError(cause[0].lower() + cause[1:].replace("`", ""), field or "body")
