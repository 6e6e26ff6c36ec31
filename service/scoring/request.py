"""A request's JSON to a choice set, checked against a schema."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from service.scoring.encoding import column_encoder
from service.scoring.errors import InputError, LimitError
from service.scoring.runtime import Array
from service.scoring.schema import Feature, Schema

MAX_ALTERNATIVES = 2000

_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
_TYPES: dict[str, Any] = {
    "numeric": _Finite | bool,
    "categorical": str | int | _Finite | bool,
    "date": str,
    "list": str | list[str | int],
}


class ChoiceSet(NamedTuple):
    ids: Sequence[str | int]
    matrix: Array
    top_k: int | None


class RequestReader:
    def __init__(self, schema: Schema, max_alternatives: int = MAX_ALTERNATIVES) -> None:
        self.schema = schema
        self.max_alternatives = max_alternatives
        self.request_type = _request_type(schema)
        self._decode = msgspec.json.Decoder(self.request_type).decode
        self._alternative_encoders = [column_encoder(each) for each in schema.alternatives]
        self._context_encoders = [column_encoder(each) for each in schema.context]
        # An absent optional field is no error, so its misspelling would pass unless looked for.
        self._has_optional = any(feature.optional for feature in schema.features)
        self._decode_exact = msgspec.json.Decoder(_request_type(schema, exact=True)).decode

    def read(self, body: bytes) -> ChoiceSet:
        try:
            request = (self._decode_exact if self._has_optional else self._decode)(body)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            return self.convert(parse_json(body))
        return self._encode(request)

    def convert(self, request: Any) -> ChoiceSet:
        """From Python objects; slower than `read`, and the source of its messages."""
        if isinstance(request, dict):
            alternatives = request.get("alternatives")
            if isinstance(alternatives, list):
                self._check_size(len(alternatives))
                for at, offer in enumerate(alternatives):
                    _refuse_near_miss(offer, self.schema.alternatives, f"alternatives[{at}]")
            request = {"context": {}} | request
            _refuse_near_miss(request["context"], self.schema.context, "context")
        try:
            return self._encode(msgspec.convert(request, self.request_type))
        except msgspec.ValidationError as error:
            raise _explained(error) from None

    def _check_size(self, size: int) -> None:
        if size > self.max_alternatives:
            raise LimitError(f"at most {self.max_alternatives}, not {size}", "alternatives")

    def _encode(self, request: Any) -> ChoiceSet:
        size = len(request.alternatives)
        self._check_size(size)
        matrix = np.empty((size, self.schema.width))
        if not size:
            return ChoiceSet((), matrix, request.top_k)
        ids, *fields = zip(*map(astuple, request.alternatives), strict=True)
        if len(set(map(str, ids))) < size:
            raise _duplicate(ids)
        own: list[Any] = []
        for encode, values in zip(self._alternative_encoders, fields, strict=True):
            own += encode(values)
        shared: list[Any] = []
        for encode, value in zip(self._context_encoders, astuple(request.context), strict=True):
            shared += [column[0] for column in encode((value,))]
        if own:
            matrix.T[: len(own)] = own
        matrix[:, len(own) :] = shared
        return ChoiceSet(ids, matrix, request.top_k)


def parse_json(body: bytes) -> Any:
    """Python's parser lets NaN and infinity through, so that their field can be named."""
    try:
        return json.loads(body)
    except RecursionError:
        raise InputError("the JSON is nested too deeply", "body") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}", "body") from None


def _request_type(schema: Schema, *, exact: bool = False) -> type[Struct]:
    def record(name: str, features: Sequence[Feature], first: list[Any]) -> Any:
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
    return msgspec.defstruct("Request", fields, kw_only=True)


def _refuse_near_miss(given: object, features: Iterable[Feature], where: str) -> None:
    if not isinstance(given, dict):
        return
    names = {feature.name for feature in features}
    absent = {_bare(name): name for name in names - given.keys()}
    for key in given.keys() - names if absent else ():
        if meant := absent.get(_bare(str(key))):
            raise InputError(f"missing; is {key!r} a misspelling of it?", f"{where}.{meant}")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _duplicate(ids: Sequence[str | int]) -> InputError:
    first: dict[str, int] = {}
    at = next(at for at, id_ in enumerate(ids) if first.setdefault(str(id_), at) != at)
    return InputError(
        f"repeats the id of alternatives[{first[str(ids[at])]}]", f"alternatives[{at}].id"
    )


def _explained(error: msgspec.ValidationError) -> InputError:
    cause, _, path = str(error).partition(" - at `$")
    field = path.strip(".`")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        return InputError("missing", f"{field}.{missing[1]}".lstrip("."))
    if cause.startswith(("Expected `float` >=", "Expected `float` <=", "Number out of range")):
        cause = "must be a finite number"
    return InputError(cause[0].lower() + cause[1:].replace("`", ""), field or "body")
