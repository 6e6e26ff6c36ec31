"""A request of hotels, prices and raw actions, read into the features that the release knows."""

from itertools import count
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.schema import Feature, Kind, Schema
from choicerank.service.scoring.requests.encoding import column_encoder, id_text, levels_in
from choicerank.service.scoring.requests.request import ChoiceSet, RequestReader, decoded
from choicerank.service.scoring.requests.spelling import Spelling
from choicerank.service.scoring.sources.trivago import actions
from choicerank.service.scoring.sources.trivago.actions import Action, Search
from choicerank.service.scoring.sources.trivago.catalogue import Catalogue
from choicerank.service.scoring.sources.trivago.features import derive
from choicerank.service.scoring.sources.trivago.traveller import Traveller

MAX_HISTORY = 10_000

_Cell = str | int | float | None
_Timestamp = Annotated[int, Meta(description="Unix time in seconds")]
_Step = Annotated[int, Meta(ge=0, le=actions.MAX_STEP)]


class LoggedAction(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A row of the action log, as it stands there. Its other columns are ignored."""

    session_id: str | int
    timestamp: _Timestamp
    step: _Step
    action_type: str
    reference: _Cell = None
    user_id: _Cell = None
    city: str | None = None
    impressions: _Cell = None
    prices: _Cell = None


_History = Annotated[list[LoggedAction], Meta(max_length=MAX_HISTORY)]


class _Context(Struct, omit_defaults=True):
    timestamp: _Timestamp
    step: _Step | None = None
    session_id: _Cell = None
    user_id: _Cell = None
    city: _Cell = None
    platform: _Cell = None
    device: _Cell = None
    current_filters: str | list[str | int] | None = None


class _Offer(Struct, omit_defaults=True, gc=False):
    id: str | int
    price: float | None = None
    position: float | None = None


class _Request(Struct, omit_defaults=True):
    context: _Context
    alternatives: list[_Offer]
    history: _History = []
    top_k: int | None = None


class _Unread(Struct, gc=False):
    pass


class _Outline(Struct):
    """Enough to count the actions, in little memory."""

    context: dict[str, Raw] = {}
    history: list[_Unread] = []


class HistoryReader(RequestReader):
    """`schema` holds the fields that callers send; the matrix follows the release's schema."""

    def __init__(self, trained: Schema, catalogue: Catalogue, max_alternatives: int) -> None:
        super().__init__(_sent_schema(trained), max_alternatives)
        self.request_type = msgspec.defstruct(
            "Request", [("history", _History, [])], bases=(self.request_type,), kw_only=True
        )
        self._trained = trained
        self._catalogue = catalogue
        self._encoders = [(each.name, column_encoder(each)) for each in trained.context]
        # Not strict, so that a row can come from a CSV file with its numbers still as text.
        self._decode_history = msgspec.json.Decoder(_Request, strict=False).decode
        self._history_spelling = Spelling(["history"])

    def read(self, body: bytes) -> ChoiceSet:
        ids, sent, top_k, *_ = super().read(body)
        request = decoded(self._decode_past, body)
        _forget_user(request)
        matrix = np.empty((len(ids), self._trained.width))
        prices, positions = sent.T[:2]
        _check_offers(prices, positions)
        displayed = np.argsort(positions, kind="stable")
        hotels = [id_text(ids[at]) for at in displayed.tolist()]
        search, traveller = _replay(request, hotels, prices[displayed].tolist())
        if hotels:
            _, own, shared = derive([search], [traveller.recall(search)], self._catalogue)
            columns = [own[each.name] for each in self._trained.alternatives]
            matrix[displayed, : len(columns)] = np.array(columns).T
            matrix[:, len(columns) :] = [code(shared[name])[0][0] for name, code in self._encoders]
        return ChoiceSet(ids, matrix, top_k, request)

    def _decode_past(self, body: bytes) -> _Request:
        outline = msgspec.json.decode(body, type=_Outline)
        if len(outline.history) > MAX_HISTORY:
            cause = f"at most {MAX_HISTORY} actions, not {len(outline.history)}: send the latest"
            raise LimitError(cause, "history")
        if "history" in outline.context:
            raise InputError("belongs beside the context, not in it", "context.history")
        if not outline.history:
            self._history_spelling.check_body(body)
        return self._decode_history(body)


def _sent_schema(trained: Schema) -> Schema:
    known = {feature.name: feature for feature in trained.features}

    def sent(name: str, kind: Kind) -> Feature:
        """Required where the models use it and training always had it."""
        return known.get(name) or Feature(name=name, kind=kind, optional=True)

    return Schema(
        alternatives=(
            sent("price", "numeric"),
            Feature(name="position", kind="numeric", optional=True),
        ),
        context=(
            Feature(name="timestamp", kind="numeric"),
            Feature(name="step", kind="numeric", optional=True),
            Feature(name="session_id", kind="categorical", optional=True),
            *(sent(name, "categorical") for name in ("city", "platform", "device")),
            Feature(name="current_filters", kind="list", optional=True),
        ),
        example=trained.example,
    )


def _check_offers(prices: Array, positions: Array) -> None:
    def refuse(bad: Array, field: str, cause: str) -> None:
        if bad.any():
            raise InputError(cause, f"alternatives[{bad.argmax()}].{field}")

    refuse((prices < 0) | (prices > actions.MAX_PRICE), "price", actions.PRICE_RANGE)
    if not (unplaced := np.isnan(positions)).all():
        refuse(unplaced, "position", "missing, though other alternatives have one")


def _forget_user(request: _Request) -> None:
    """The request may go to the event log, which keeps no raw user id."""
    rows: list[_Context | LoggedAction] = [request.context, *request.history]
    if len({id_text(row.user_id) for row in rows} - {""}) > 1:
        raise InputError("must be of the one user who is searching, but user_id varies", "history")
    for row in rows:
        row.user_id = None


def _replay(request: _Request, hotels: list[str], prices: list[float]) -> tuple[Search, Traveller]:
    """By default the search is the next step of the visit that the latest action was in."""
    context = request.context
    _check_time(context.timestamp, "context")
    now = context.timestamp, actions.MAX_STEP + 1 if context.step is None else context.step
    past = sorted(each for each in map(_action, request.history, count()) if each[:2] < now)
    traveller = Traveller()
    for action in past:
        traveller.observe(action)
    visit = id_text(context.session_id) or (past[-1].session_id if past else "")
    last_step = next((each.step for each in reversed(past) if each.session_id == visit), 0)
    search = Search(
        context.timestamp,
        min(last_step + 1, actions.MAX_STEP) if context.step is None else context.step,
        visit,
        id_text(context.city),
        id_text(context.platform),
        id_text(context.device),
        levels_in(context.current_filters, "|"),
        hotels,
        prices,
    )
    return search, traveller


def _action(row: LoggedAction, at: int) -> Action:
    where = f"history[{at}]"
    _check_time(row.timestamp, where)
    kind = actions.kind_of(row.action_type)
    if kind < 0:
        cause = f"is {row.action_type[:60]!r}, {actions.NOT_AN_ACTION}"
        raise InputError(cause, f"{where}.action_type")
    try:
        shown = (
            actions.listing(id_text(row.impressions), id_text(row.prices))
            if kind == actions.CLICKOUT
            else ((), ())
        )
    except ValueError as error:
        raise InputError(str(error), where) from None
    session, reference, city = map(id_text, (row.session_id, row.reference, row.city))
    return Action(row.timestamp, row.step, session, kind, reference, city, *shown)


def _check_time(timestamp: int, where: str) -> None:
    if not 0 <= timestamp <= actions.MAX_TIMESTAMP:
        raise InputError(f"is {timestamp}, {actions.NOT_SECONDS}", f"{where}.timestamp")
