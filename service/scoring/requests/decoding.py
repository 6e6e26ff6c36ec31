"""From a request's JSON to typed fields, checked against what a release takes."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.flattening import Flattener
from choicerank.service.scoring.requests.parsing import decoded, rewritten
from choicerank.service.scoring.requests.spelling import Spelling

_TYPES: dict[str, Any] = {
    "numeric": float | bool,
    "categorical": str | int | float | bool,
    "date": str,
    "list": str | list[str | int],
    "item": str | int | float,
}
_KINDS = {
    "numeric": "A number",
    "categorical": "A category",
    "date": "A date in ISO 8601",
    "list": "An array of labels, or text with separators",
    "item": "An id",
}
_ID = Annotated[str | int, Meta(description="Unique in the request, and returned as it was sent.")]
_TOP_K = Annotated[int, Meta(ge=1, description="Return only so many offers.")]
_POLICY = Annotated[
    Policy | str | None, Meta(description="Rules for the page, or the name of stored ones.")
]


class _Unread(Struct, gc=False):
    pass


class _Outline(Struct):
    """Enough of a request to count its alternatives, in little memory."""

    alternatives: list[_Unread] = []


class _Keys(Struct):
    """A request with its values left unread."""

    context: dict[str, Raw] = {}
    alternatives: list[dict[str, Raw]] = []


class Decoder:
    """The fields of a decoded record are in the schema's order, after an offer's id.

    `history` has the type of that field, exact or lenient, if a request may carry it. `extra` are
    further fields of an offer, which come last and need not be there.
    """

    def __init__(
        self, schema: Schema, history: dict[bool, Any] | None, most: int, extra: Schema
    ) -> None:
        whole = schema.extended(extra)
        self.request_type = _request_type(whole, history, exact=False)
        self._decode = msgspec.json.Decoder(self.request_type).decode
        self._decode_exactly = msgspec.json.Decoder(
            _request_type(whole, history, exact=True)
        ).decode
        self._most = most
        self._flattener = Flattener(schema, extra)
        self._expressions = {f.name: f.expression for f in schema.alternatives if f.expression}
        self._has_optional = any(feature.optional for feature in schema.features)
        self._request_spelling = Spelling(self.request_type.__struct_fields__)
        self._context_spelling = Spelling(each.name for each in schema.context)
        self._alternative_spelling = Spelling(each.name for each in schema.alternatives)

    def decode(self, body: bytes) -> tuple[Any, Raw | Struct]:
        """The request, and what encodes as it does, less the fields that were ignored."""
        try:
            request: Any = self._decode_exactly(body)
        except (ValueError, RecursionError):
            request = self._decode_flattened(self._flat(body))
            self._check_size(len(request.alternatives))
            return request, request
        self._check_size(len(request.alternatives))
        return request, Raw(body)

    def _flat(self, body: bytes) -> bytes:
        if not self._flattener:
            return body
        self._check_size(len(decoded(_decode_outline, body).alternatives))
        return rewritten(body, self._flattener.flatten)

    def _decode_flattened(self, body: bytes) -> Any:
        """A caller knows a computed field by its path, and not by its name."""
        try:
            return decoded(self._decode_leniently, body)
        except InputError as error:
            if expression := self._expressions.get((error.field or "").partition(".")[2]):
                raise InputError(f"{error.cause}, at {expression}", error.field) from None
            raise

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
        self._check_size(len(_decode_outline(body).alternatives))
        self._request_spelling.check_body(body)
        keys = msgspec.json.decode(body, type=_Keys)
        self._context_spelling.check(keys.context, "context.")
        checked = None
        for at, offer in enumerate(keys.alternatives):
            if offer.keys() != checked:
                self._alternative_spelling.check(offer, f"alternatives[{at}].")
                checked = offer.keys()

    def _check_size(self, size: int) -> None:
        if size > self._most:
            raise LimitError(f"at most {self._most}, not {size}", "alternatives")


_decode_outline = msgspec.json.Decoder(_Outline).decode


def record_type(
    name: str, features: Sequence[Feature], first: list[Any], last: list[Any], *, exact: bool
) -> Any:
    """A column's name need not be an identifier, so fields are numbered and then renamed."""
    fields = [
        (f"f{at}", _described(each), *[None] * each.optional) for at, each in enumerate(features)
    ]
    names = {f"f{at}": feature.name for at, feature in enumerate(features)}
    return msgspec.defstruct(
        name,
        first + fields + last,
        kw_only=True,
        rename=names,
        forbid_unknown_fields=exact,
        gc=False,
    )


def _described(feature: Feature) -> Any:
    kind = _TYPES[feature.kind] | None if feature.optional else _TYPES[feature.kind]
    words = [_KINDS[feature.kind]]
    words += [f"in {feature.unit}"] if feature.unit else []
    words += [f"such as {', '.join(filter(None, feature.levels[:5]))}"] if feature.levels else []
    words += [f"or what {feature.expression} is computed from"] if feature.expression else []
    return Annotated[kind, Meta(description=", ".join(words) + ".")]


def _request_type(schema: Schema, history: dict[bool, Any] | None, *, exact: bool) -> type[Struct]:
    alternative = record_type("Alternative", schema.alternatives, [("id", _ID)], [], exact=exact)
    context = record_type("Context", schema.context, [], [], exact=exact)
    needs_context = not all(feature.optional for feature in schema.context)
    fields: list[Any] = [
        ("context", context, *[msgspec.field(default_factory=context)] * (not needs_context)),
        ("alternatives", list[alternative]),  # type: ignore[valid-type]
        ("top_k", _TOP_K | None, None),
        ("policy", _POLICY, None),
        *([("history", history[exact], [])] if history else []),
    ]
    return msgspec.defstruct("Request", fields, kw_only=True, forbid_unknown_fields=exact)


def optional(features: Sequence[Feature]) -> list[Feature]:
    return [replace(each, optional=True) for each in features]
