"""A request's JSON to a choice set, checked against a schema."""

import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.matrix import MatrixBuilder, row_order
from choicerank.service.scoring.requests.spelling import Spelling
from choicerank.service.scoring.requests.warnings import (
    MAX_WARNINGS,
    RequestWarning,
    impossible_prices,
)

MAX_ALTERNATIVES = 2000

_TYPES: dict[str, Any] = {
    "numeric": float | bool,
    "categorical": str | int | float | bool,
    "date": str,
    "list": str | list[str | int],
}
# Strings are matched too, so that the same letters inside one are left alone.
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|Infinity)')
_ID = itemgetter(0)
_ENCODE = msgspec.json.Encoder(decimal_format="number").encode
_PARSE = msgspec.json.Decoder(float_hook=float).decode


class _Unread(Struct, gc=False):
    pass


class _Outline(Struct):
    """Enough of a request to count its alternatives, in little memory."""

    alternatives: list[_Unread] = []


class _Keys(Struct):
    """A request with its values left unread."""

    context: dict[str, Raw] = {}
    alternatives: list[dict[str, Raw]] = []


class ChoiceSet(NamedTuple):
    ids: Sequence[str | int]
    matrix: Array
    top_k: int | None
    known: Raw | Struct | None = None  # encodes as the request, less the fields that were ignored
    warnings: Sequence[RequestWarning] = ()


class RequestReader:
    def __init__(
        self,
        schema: Schema,
        max_alternatives: int = MAX_ALTERNATIVES,
        prices: PriceLimits | None = None,
    ) -> None:
        self.schema = schema
        self.prices = prices
        self.max_alternatives = max_alternatives
        self.request_type = _request_type(schema)
        self._decode = msgspec.json.Decoder(self.request_type).decode
        self._decode_exactly = msgspec.json.Decoder(_request_type(schema, exact=True)).decode
        self._has_optional = any(feature.optional for feature in schema.features)
        self._build = MatrixBuilder(schema).build
        self._request_spelling = Spelling(["context", "alternatives", "top_k"])
        self._context_spelling = Spelling(each.name for each in schema.context)
        self._alternative_spelling = Spelling(each.name for each in schema.alternatives)

    def read(self, body: bytes) -> ChoiceSet:
        try:
            request = self._decode_exactly(body)
        except (ValueError, RecursionError):
            request = decoded(self._decode_leniently, body)
            return self.encode(request, request)
        return self.encode(request, Raw(body))

    def convert(self, request: Any) -> ChoiceSet:
        """From Python objects, numpy's and dates among them."""
        try:
            plain = msgspec.to_builtins(request, builtin_types=[Decimal], enc_hook=_plain)
            body = _ENCODE(plain)
            # msgspec is the quicker by far, but writes NaN and infinity as if they were gaps.
            return self.read(json.dumps(plain, default=float).encode() if b"null" in body else body)
        except (AttributeError, TypeError, RecursionError, UnicodeEncodeError) as error:
            raise InputError(f"holds what JSON cannot: {error}", "body") from None

    def _decode_leniently(self, body: bytes) -> Any:
        """Unknown fields are ignored, unless one is nearly the name of an absent feature."""
        try:
            request = self._decode(body)
        except msgspec.ValidationError:
            self._check_spelling(body)
            raise
        if self._has_optional:
            self._check_spelling(body)
        else:
            self._request_spelling.check_body(body)
        return request

    def _check_spelling(self, body: bytes) -> None:
        self._check_size(len(msgspec.json.decode(body, type=_Outline).alternatives))
        self._request_spelling.check_body(body)
        keys = msgspec.json.decode(body, type=_Keys)
        self._context_spelling.check(keys.context, "context.")
        checked = None
        for at, offer in enumerate(keys.alternatives):
            if offer.keys() != checked:
                self._alternative_spelling.check(offer, f"alternatives[{at}].")
                checked = offer.keys()

    def _check_size(self, size: int) -> None:
        if size > self.max_alternatives:
            raise LimitError(f"at most {self.max_alternatives}, not {size}", "alternatives")

    def encode(self, request: Any, known: Raw | Struct | None = None) -> ChoiceSet:
        """From an instance of `request_type`."""
        self._check_size(len(request.alternatives))
        offers = list(map(astuple, request.alternatives))
        ids = list(map(_ID, offers))
        if len(set(map(str, ids))) < len(ids):
            raise _duplicate(ids)
        matrix, warnings = self._build(offers, astuple(request.context))
        return ChoiceSet(ids, matrix, request.top_k, known, self.with_prices(warnings, matrix))

    def with_prices(
        self, warnings: Sequence[RequestWarning], matrix: Array
    ) -> list[RequestWarning]:
        """The warnings of an answer: any about prices first, and never many."""
        if self.prices and self.schema.price:
            warnings = [*impossible_prices(matrix, self.schema.price, self.prices), *warnings]
        return list(warnings[:MAX_WARNINGS])


def _plain(value: Any) -> Any:
    """Of a pandas timestamp, or of numpy's numbers and arrays."""
    return value.isoformat() if hasattr(value, "isoformat") else value.tolist()


def parse_json(body: bytes) -> Any:
    """Any JSON. NaN and infinity come through as infinite, so that their field can be named."""
    return decoded(_PARSE, body)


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


def _request_type(schema: Schema, *, exact: bool = False) -> type[Struct]:
    def record(name: str, features: Sequence[Feature], first: list[Any]) -> Any:
        features = row_order(features)
        # A column's name need not be an identifier, so fields are numbered and then renamed.
        fields = [
            (f"f{at}", _TYPES[each.kind] | None, None)
            if each.optional
            else (f"f{at}", _TYPES[each.kind])
            for at, each in enumerate(features)
        ]
        names = {f"f{at}": feature.name for at, feature in enumerate(features)}
        return msgspec.defstruct(
            name, first + fields, kw_only=True, rename=names, forbid_unknown_fields=exact, gc=False
        )

    alternative = record("Alternative", schema.alternatives, [("id", str | int)])
    context = record("Context", schema.context, [])
    needs_context = not all(feature.optional for feature in schema.context)
    fields: list[Any] = [
        ("context", context)
        if needs_context
        else ("context", context, msgspec.field(default_factory=context)),
        ("alternatives", list[alternative]),  # type: ignore[valid-type]
        ("top_k", Annotated[int, Meta(ge=1)] | None, None),
    ]
    return msgspec.defstruct("Request", fields, kw_only=True, forbid_unknown_fields=exact)


def _duplicate(ids: Sequence[str | int]) -> InputError:
    first: dict[str, int] = {}
    at = next(at for at, id_ in enumerate(ids) if first.setdefault(str(id_), at) != at)
    return InputError(
        f"repeats the id of alternatives[{first[str(ids[at])]}]", f"alternatives[{at}].id"
    )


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
