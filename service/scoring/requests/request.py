"""A request to a choice set: decoded, encoded as a matrix, and completed by the sources."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import astuple, replace

from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.decoding import Decoder
from choicerank.service.scoring.requests.matrix import MatrixBuilder, row_order
from choicerank.service.scoring.requests.parsing import to_json
from choicerank.service.scoring.requests.warnings import (
    MAX_WARNINGS,
    RequestWarning,
    impossible_prices,
)
from choicerank.service.scoring.sources.base import Search, Source

MAX_ALTERNATIVES = 2000

_ID = itemgetter(0)
_PATH = re.compile(r"[A-Za-z_]\w*(\[\d{1,3}\]|\.[A-Za-z_]\w*)*", re.ASCII)
_POLICIES_KEPT = 64  # each set of fields that a policy names has a decoder of its own


class ChoiceSet(NamedTuple):
    ids: Sequence[str | int]
    matrix: Array
    top_k: int | None
    known: Raw | Struct | None = None  # encodes as the request, less the fields that were ignored
    warnings: Sequence[RequestWarning] = ()
    fields: Sequence[list[Any]] = ()  # the offers' values of each field that was asked for


class RequestReader:
    """`schema` has the fields that callers send. The matrix follows the release's schema."""

    def __init__(
        self,
        trained: Schema,
        max_alternatives: int = MAX_ALTERNATIVES,
        prices: PriceLimits | None = None,
        sources: Sequence[Source] = (),
    ) -> None:
        self.prices, self.max_alternatives, self.sources = prices, max_alternatives, sources
        self.schema = trained.sent
        own, shared = (tuple(row_order(each)) for each in (trained.alternatives, trained.context))
        self._rows = replace(trained, alternatives=own, context=shared)
        for inputs in (source.inputs() for source in sources):
            self.schema, self._rows = self.schema.extended(inputs), self._rows.extended(inputs)
        self.history_source = next((each for each in sources if each.history_fields()), None)
        self._remembers = any(source.takes_bookings for source in sources)
        self._build = MatrixBuilder(trained).build
        self._decoder_with = lru_cache(_POLICIES_KEPT)(self._new_decoder)
        self.request_type = self._decoder_with(())[0].request_type

    def read(
        self, body: bytes, fields: tuple[str, ...] = (), remembered: bytes | None = None
    ) -> ChoiceSet:
        """`fields` names what to read of each offer for a policy; they need not be features.

        `remembered` are the items of a `history`, for a request that has none of its own.
        """
        if remembered and (longer := self._with_history(body, remembered)):
            with suppress(InputError):  # they may be of another release's fields
                return self.read(longer, fields)
        decoder, places = self._decoder_with(fields)
        request, known = decoder.decode(body)
        offers = list(map(astuple, request.alternatives))
        ids = list(map(_ID, offers))
        if len(set(map(str, ids))) < len(ids):
            raise _duplicate(ids)
        matrix, warnings = self._build(offers, astuple(request.context))
        if self.sources:
            search = Search(ids, matrix, request, body, known)
            for source in self.sources:
                source.derive(search)
            known = search.logged
        if self.prices and self.prices.any_impossible(matrix[None]):
            warnings[:0] = impossible_prices(matrix, str(self.schema.price), self.prices)
        values = [list(map(place, offers)) for place in places]
        return ChoiceSet(ids, matrix, request.top_k, known, warnings[:MAX_WARNINGS], values)

    def flat(self, body: bytes, remembered: bytes | None = None) -> Any:
        """As Python objects with the release's fields alone, so that any of them can be edited."""
        if remembered and (longer := self._with_history(body, remembered)):
            with suppress(InputError):
                return self.flat(longer)
        _, known = self._decoder_with(())[0].decode(body)
        return json.decode(json.encode(known))

    def _with_history(self, body: bytes, items: bytes) -> bytes | None:
        fits = self._remembers and (body := body.rstrip()).endswith(b"}")
        return b'%b,"history":[%b]}' % (body[:-1], items) if fits else None

    def convert(self, request: Any) -> ChoiceSet:
        """From Python objects."""
        return self.read(to_json(request))

    def _new_decoder(self, fields: tuple[str, ...]) -> tuple[Decoder, list[itemgetter]]:
        names = ["id", *(each.name for each in self._rows.alternatives)]
        extra = [name for name in dict.fromkeys(fields) if name not in names]
        source = self.history_source
        history = {e: source.history_type(exact=e) for e in (True, False)} if source else None
        for_policy = Schema(alternatives=tuple(map(_policy_field, extra)))
        decoder = Decoder(self._rows, history, self.max_alternatives, for_policy)
        return decoder, [itemgetter((names + extra).index(name)) for name in fields]


def _policy_field(name: str) -> Feature:
    """Only a plain path is taken as JMESPath, since a caller's own expression could run long."""
    path = name if "[" in name and _PATH.fullmatch(name) else None
    return Feature(name=name, kind="categorical", optional=True, expression=path)


def _duplicate(ids: Sequence[str | int]) -> InputError:
    first: dict[str, int] = {}
    at = next(at for at, id_ in enumerate(ids) if first.setdefault(str(id_), at) != at)
    return InputError(
        f"repeats the id of alternatives[{first[str(ids[at])]}]", f"alternatives[{at}].id"
    )
