"""POST /rank. It runs on bare ASGI, as FastAPI's routing would cost more than a small model."""

import random
from time import perf_counter
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from choicerank.service.api.batcher import Batcher
from choicerank.service.api.call import SMALL_BODY_BYTES, Call
from choicerank.service.api.catalog import Catalog
from choicerank.service.api.load import Lane
from choicerank.service.api.metrics import size_band
from choicerank.service.api.served import Entrant
from choicerank.service.api.settings import Settings
from choicerank.service.api.shadows import Shadows
from choicerank.service.scoring.decisions.ranking import Ranked, ranking

if TYPE_CHECKING:
    from choicerank.service.experiments.events.log import EventLog

_SMALL_SECONDS = 0.002  # of scoring: less is done on the event loop, and more in a thread
_MEDIUM_SECONDS = 0.02  # less has a thread of its own, so that it never waits behind more
_IDLE_SECONDS = 0.01  # of backlog: past this, shadows are dropped
_SECONDS_A_BYTE = 2e-8

_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class Answer(Struct, gc=False):
    """The alternatives, likeliest first. Probabilities are over the whole set, also with top_k."""

    request_id: str
    task: str
    model: str
    version: int
    variant: str | None
    ranking: list[Ranked]


class Ranker:
    def __init__(self, settings: Settings, catalog: Catalog, events: "EventLog | None") -> None:
        self._catalog = catalog
        self._events = events
        self._batcher = Batcher()
        self._medium = Lane("medium", 1, settings.max_large_wait)
        self._large = Lane("large", settings.threads, settings.max_large_wait)
        self._shadows = Shadows()

    async def answer(self, call: Call) -> None:
        live = self._catalog.get(call.scope["path"][len("/rank/") :])
        user_id = call.headers.get(b"x-user-id")
        placement = None
        entrant: Entrant = live.default
        if model := call.headers.get(b"x-model"):
            entrant = live.by_header.get(model) or await self._catalog.pick(
                live, model.decode("latin-1")
            )
        elif user_id and live.assigner:
            arm, placement = live.assigner.assign(user_id)
            entrant, call.variant = live.arms[placement.arm], arm.name
        call.entrant = entrant

        body = await call.read()
        if len(body) <= SMALL_BODY_BYTES:
            choice = entrant.reader.read(body)
        else:
            cost = _SECONDS_A_BYTE * len(body)
            choice = await self._lane(cost).run(entrant.reader.read, body, cost=cost)
        ids, matrix, top_k, known, _ = choice
        if (cost := entrant.cost(len(ids))) <= _SMALL_SECONDS:
            probabilities = await self._batcher.score(entrant, matrix, cost)
        else:
            lane = self._lane(cost)
            (probabilities,) = await lane.run(entrant.probabilities, matrix[None], cost=cost)
        entrant.check(probabilities)

        if self._events:
            seconds = perf_counter() - call.started
            call.request_id = self._events.record(
                *entrant.labels,
                user_id,
                placement,
                _encode(known),
                ids,
                probabilities,
                top_k,
                seconds,
            )
        ranked = ranking(ids, probabilities, top_k)
        content = _encode(Answer(call.request_id, *entrant.labels, call.variant or None, ranked))
        entrant.drift.add(matrix)
        entrant.request_seconds(size_band(len(ids))).observe(perf_counter() - call.started)
        await call.respond(200, [_JSON, (b"content-length", b"%d" % len(content))], content)

        if live.shadows and not model and random.random() < live.state.shadow_share:
            busy = self._medium.busy or self._large.busy or call.waited > _IDLE_SECONDS
            await self._shadows.score(live.shadows, entrant, body, matrix, probabilities, busy)

    def _lane(self, cost: float) -> Lane:
        return self._medium if cost <= _MEDIUM_SECONDS else self._large
