"""A request of hotels, prices and raw actions, read into the features that the release knows."""

from collections.abc import Sequence
from itertools import count
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import column_encoder, id_text, levels_in
from choicerank.service.scoring.requests.parsing import decoded
from choicerank.service.scoring.sources import base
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


class ActionLog(base.Source):
    """It derives every column, the price and the city too, as `prepare` does for training."""

    def __init__(self, schema: Schema, files: base.Files) -> None:
        self._schema, self._columns = schema, schema.columns()
        self._catalogue = Catalogue.load(files.read)
        self._encoders = [(each.name, column_encoder(each)) for each in schema.context]
        # Not strict, so that a row can come from a CSV file with its numbers still as text.
        self._decode_history = msgspec.json.Decoder(_Request, strict=False).decode

    def inputs(self) -> Schema:
        categories = "session_id", "city", "platform", "device"
        wanted = Schema(
            alternatives=tuple(
                Feature(name=name, kind="numeric", optional=True) for name in ("price", "position")
            ),
            context=(
                Feature(name="timestamp", kind="numeric"),
                Feature(name="step", kind="numeric", optional=True),
                *(Feature(name=name, kind="categorical", optional=True) for name in categories),
                Feature(name="current_filters", kind="list", optional=True),
            ),
        )
        sent = {each.name for each in self._schema.sent.features}
        return wanted.only({each.name for each in wanted.features} - sent)

    def history_fields(self) -> Sequence[Feature]:
        return [
            Feature(
                name=each.name,
                kind="numeric" if each.name in ("timestamp", "step") else "categorical",
                optional=not each.required,
                levels=actions.ACTION_TYPES if each.name == "action_type" else (),
            )
            for each in msgspec.structs.fields(LoggedAction)
        ]

    def history_type(self, *, exact: bool) -> Any:
        """It is left unread here, and read less strictly by `derive`."""
        return Annotated[Raw, Meta(extra_json_schema=_history_schema())]

    def derive(self, search: base.Search) -> None:
        request = decoded(self._decode_past, search.body)
        _forget_user(request)
        offers = [(each.price, each.position) for each in request.alternatives]
        prices, positions = np.array(offers, float).reshape(-1, 2).T
        _check_offers(prices, positions)
        displayed = np.argsort(positions, kind="stable")
        hotels = [id_text(search.ids[at]) for at in displayed.tolist()]
        listed, traveller = _replay(request, hotels, prices[displayed].tolist())
        if hotels:
            _, own, shared = derive([listed], [traveller.recall(listed)], self._catalogue)
            self._write(search.matrix, displayed, own, shared)
        search.logged = _logged(request, search.request)

    def _write(
        self, matrix: Array, displayed: Array, own: dict[str, Array], shared: dict[str, Array]
    ) -> None:
        """A column that the spec's author added stays as it was sent."""
        columns = self._columns
        for feature in self._schema.alternatives:
            if feature.name in own:
                matrix[displayed, columns[feature.name].start] = own[feature.name]
        for name, encode in self._encoders:
            if name in shared:
                matrix[:, columns[name].start] = encode(shared[name])[0][0]

    def _decode_past(self, body: bytes) -> _Request:
        outline = msgspec.json.decode(body, type=_Outline)
        if len(outline.history) > MAX_HISTORY:
            cause = f"at most {MAX_HISTORY} actions, not {len(outline.history)}: send the latest"
            raise LimitError(cause, "history")
        if "history" in outline.context:
            raise InputError("belongs beside the context, not in it", "context.history")
        return self._decode_history(body)


def _history_schema() -> dict[str, Any]:
    action = msgspec.json.schema(LoggedAction)["$defs"]["LoggedAction"]
    del action["title"]  # several routes hold it, and a generated client would see a clash
    return {"type": "array", "maxItems": MAX_HISTORY, "items": action}


def _logged(request: _Request, sent: Any) -> Raw:
    """All that was sent, with the history that no longer names its user."""
    history = Raw(msgspec.json.encode(request.history))
    return Raw(msgspec.json.encode(msgspec.structs.replace(sent, history=history)))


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
