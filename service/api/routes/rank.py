"""POST /rank. It runs on bare ASGI, as FastAPI's routing would cost more than a small model."""

import random
import re
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.exceptions import HTTPException

from choicerank.service.api.metrics import REFUSALS, size_band
from choicerank.service.api.registry.registry import LiveTask, Registry
from choicerank.service.api.registry.scorers import Scorer
from choicerank.service.api.routes.history import remembered
from choicerank.service.api.scheduling.queues import Lane
from choicerank.service.api.scheduling.shadows import Shadows
from choicerank.service.api.settings import Settings
from choicerank.service.api.transport.exchange import SMALL_BODY_BYTES, Exchange
from choicerank.service.experiments.live.assignment import Arm, Placement
from choicerank.service.scoring.decisions.interleaving import interleave
from choicerank.service.scoring.decisions.policy import Policy, policy_in
from choicerank.service.scoring.decisions.ranking import Page, Ranked
from choicerank.service.scoring.decisions.rules import Rules
from choicerank.service.scoring.engine.model import Scored
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.request import ChoiceSet
from choicerank.service.scoring.requests.warnings import MAX_WARNINGS, RequestWarning

if TYPE_CHECKING:
    from choicerank.service.experiments.events.log import EventLog

_SMALL_SECONDS = 0.002  # of scoring: less is done on the event loop, and more in a thread
_MEDIUM_SECONDS = 0.02  # less has a thread of its own, so that it never waits behind more
_IDLE_SECONDS = 0.01  # of backlog: past this, shadows are dropped
_SECONDS_A_BYTE = 2e-8
INTERLEAVED = "interleaved"

_JSON = (b"content-type", b"application/json")
_PLACE = re.compile(r"^(context|alternatives\[\d+\])\.")
_encode = msgspec.json.Encoder().encode


def _about(text: str) -> Meta:
    return Meta(description=text)


class Answer(Struct, kw_only=True, gc=False):
    """The page. Probabilities are over the whole set, also with top_k."""

    request_id: Annotated[str, _about("Send it back with any feedback.")]
    task: Annotated[str, _about("The task that was asked.")]
    model: Annotated[str, _about("The model that scored.")]
    version: Annotated[int, _about("Its release.")]
    variant: Annotated[str | None, _about("The user's arm of the running experiment.")]
    policy: Annotated[Policy | str | None, _about("The policy that applied, or its name.")]
    conversion: Annotated[
        float | UnsetType, _about("The page's chance of a booking, if the release knows demand.")
    ] = UNSET
    ranking: Annotated[list[Ranked], _about("The offers, from the top of the page.")]
    warnings: Annotated[
        list[RequestWarning] | UnsetType, _about("Only when there are some, and at most ten.")
    ] = UNSET


class _Applied(NamedTuple):
    """A policy, and its name if it is a stored one."""

    policy: Policy | None = None
    name: str | None = None


class _Made(NamedTuple):
    choices: ChoiceSet
    scored: Scored
    page: Page
    applied: _Applied
    credits: bytes | None = None


_NO_POLICY = _Applied()


class Ranker:
    def __init__(self, settings: Settings, registry: Registry, events: "EventLog | None") -> None:
        self._registry = registry
        self._events = events
        self._medium = Lane("medium", 1, settings.max_large_wait)
        self._large = Lane("large", settings.threads, settings.max_large_wait)
        self._shadows = Shadows()

    async def answer(self, exchange: Exchange) -> None:
        if exchange.scope["method"] != "POST":
            raise HTTPException(405, "send the search with POST", {"Allow": "POST"})
        live = self._registry.get(exchange.scope["path"][len("/rank/") :])
        user_id, model = exchange.headers.get(b"x-user-id"), exchange.headers.get(b"x-model")
        scorer: Scorer = live.default
        arm = placement = None
        if model:
            scorer = live.by_header.get(model) or await self._registry.pick(
                live, model.decode("latin-1")
            )
        elif user_id and live.assigner:
            arm, placement = live.assigner.assign(user_id)
            scorer = live.arms[0 if live.is_interleaving else placement.arm]
            exchange.variant = INTERLEAVED if live.is_interleaving else arm.name
        exchange.scorer = scorer

        body = await exchange.read()
        history = remembered(self._events, live, user_id, body) if user_id else None
        try:
            if placement and live.is_interleaving:
                made = await self._interleaved(live, body, history)
            else:
                made = await self._make(scorer, body, history, _applied(live, arm, body))
        except InputError as error:
            self._count_refusal(scorer, error)
            raise
        await self._respond(exchange, scorer, made, user_id, placement)

        if live.shadows and not model and random.random() < live.state.shadow_share:
            busy = self._medium.busy or self._large.busy or exchange.waited > _IDLE_SECONDS
            served = made.choices.matrix, made.scored.probabilities
            await self._shadows.score(live.shadows, scorer, body, *served, busy)

    async def _make(
        self, scorer: Scorer, body: bytes, history: bytes | None, applied: _Applied
    ) -> _Made:
        policy, name = applied
        fields = policy.fields if policy else ()
        if len(body) <= SMALL_BODY_BYTES:
            choices = scorer.reader.read(body, fields, history)
        else:
            cost = _SECONDS_A_BYTE * len(body)
            choices = await self._lane(cost).run(
                scorer.reader.read, body, fields, history, cost=cost
            )
        if (cost := scorer.cost(len(choices.ids))) <= _SMALL_SECONDS:
            scored = scorer.score(choices.matrix)
        else:
            scored = await self._lane(cost).run(scorer.score, choices.matrix, cost=cost)
        page = scorer.arranger.under(policy, choices, scored, is_stored=name is not None)
        return _Made(choices, scored, page, applied)

    async def _interleaved(self, live: LiveTask, body: bytes, history: bytes | None) -> _Made:
        """The probabilities and any rules are the first arm's."""
        arms = zip(live.arms, live.state.experiments[-1].arms, strict=True)
        both = [
            await self._make(each, body, history, _applied(live, arm, body)) for each, arm in arms
        ]
        choices, scored, _, applied, _ = both[0]
        orders = [each.page.order for each in both]
        mixed, credits = interleave(orders, len(choices.ids), leader=random.getrandbits(1))
        rules = Rules(applied.policy, choices, is_stored=True) if applied.policy else None
        page = live.arms[0].arranger.page(scored, choices.top_k, preference=mixed, rules=rules)
        return _Made(choices, scored, page, applied, credits.tobytes())

    async def _respond(
        self,
        exchange: Exchange,
        scorer: Scorer,
        made: _Made,
        user_id: bytes | None,
        placement: Placement | None,
    ) -> None:
        choices, _, page, (policy, name), credits = made
        if self._events:
            exchange.request_id = self._events.record(
                scorer.labels,
                _encode(choices.known),
                choices.ids,
                page.probabilities,
                user_id=user_id,
                placement=placement,
                seconds=perf_counter() - exchange.started,
                top_k=choices.top_k,
                page=page.order.tolist() if policy or credits else None,
                credits=credits,
            )
        answer = Answer(
            request_id=exchange.request_id,
            task=scorer.task,
            model=scorer.name,
            version=scorer.version,
            variant=exchange.variant or None,
            policy=name or policy,
            conversion=UNSET if page.conversion is None else page.conversion,
            ranking=page.ranking(choices.ids),
            warnings=[*page.warnings, *choices.warnings][:MAX_WARNINGS] or UNSET,
        )
        content = _encode(answer)
        scorer.drift.add(choices.matrix)
        scorer.request_seconds(size_band(len(choices.ids))).observe(
            perf_counter() - exchange.started
        )
        await exchange.respond(200, [_JSON, (b"content-length", b"%d" % len(content))], content)

    def _count_refusal(self, scorer: Scorer, error: InputError) -> None:
        name = _PLACE.sub("", error.field or "")
        if any(name == feature.name for feature in scorer.reader.schema.features):
            REFUSALS.labels(scorer.task, name).inc()
            if self._events:
                self._events.count_refusal(scorer.task, name)

    def _lane(self, cost: float) -> Lane:
        return self._medium if cost <= _MEDIUM_SECONDS else self._large


def _applied(live: LiveTask, arm: Arm | None, body: bytes) -> _Applied:
    """A request's own policy comes before its arm's, and that before the task's default."""
    sent = policy_in(body)
    if isinstance(sent, Policy):
        return _Applied(sent)
    if arm and sent is None:
        return _Applied(arm.policy, arm.policy_name)
    name = live.state.default_policy if sent is None else sent
    return _NO_POLICY if name is None else _Applied(live.state.policy(name), name)
