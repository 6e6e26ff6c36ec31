"""POST /feedback."""

from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, Field

from choicerank.service.api.errors import Unavailable
from choicerank.service.api.metrics import BOOKINGS, JUDGED
from choicerank.service.api.registry.registry import Registry, Tasks
from choicerank.service.api.routes.bodies import json_body
from choicerank.service.experiments.events import records
from choicerank.service.scoring.errors import LimitError

if TYPE_CHECKING:
    from choicerank.service.experiments.events.log import Receipt

_MOST_BYTES = 2**20

router = APIRouter()


class Feedback(BaseModel, extra="forbid"):
    """What a user did with an offer of a ranking."""

    request_id: str = Field(description="From the answer of `/rank`.", examples=["5f0c9a"])
    chosen_id: str | int = Field(description="The offer's id.", examples=["direct"])
    event: records.Event = Field(
        "booking",
        description="A cancel undoes the booking of this offer, before or after it comes.",
    )
    value: float | None = Field(
        None, ge=0, le=1e15, description="A booking's revenue, say.", examples=[210]
    )
    shown_ids: list[str | int] | None = Field(
        None,
        description="What the user saw, from the top, if not the ranking as it was returned.",
        examples=[["direct", "one-stop"]],
    )


class FeedbackAnswer(BaseModel):
    recorded: bool = Field(description="False if it cannot count.", examples=[True])
    duplicate: bool = Field(description="It had been sent before.", examples=[False])
    reason: str | None = Field(None, description="Why it cannot count.", examples=[None])


async def _needs_events(request: Request) -> None:
    if not request.app.state.events:
        raise HTTPException(409, "this server keeps no events: start it with --events")


@router.post(
    "/feedback",
    dependencies=[Depends(_needs_events)],
    response_model_exclude_none=True,
    openapi_extra={"x-body": Feedback.model_json_schema()},
)
async def feedback(
    sent: Annotated[Feedback, json_body(Feedback, _MOST_BYTES)], request: Request, tasks: Tasks
) -> FeedbackAnswer:
    """Reports a booking, click or cancellation, which is stored at once and counts once."""
    state = request.app.state
    if (shown := len(sent.shown_ids or ())) > (most := state.settings.max_alternatives):
        raise LimitError(f"at most {most}, not {shown}", "shown_ids")
    deadline = monotonic() + state.settings.max_large_wait
    remembering = {name for name, live in tasks.live.items() if live.remembers}

    def write() -> Any:
        # Behind a stalled database, each one in the queue would wait out a timeout of its own.
        if monotonic() > deadline:
            raise Unavailable("the event log is slow")
        return state.events.feedback(records.Feedback(**sent.model_dump()), remembering)

    receipt: Receipt = await state.feedback_lane.run(write, cost=0.01)
    if not _was_shown(receipt):
        reason = "that offer was not among those shown for this request, so it does not count"
        return FeedbackAnswer(recorded=False, duplicate=not receipt.is_new, reason=reason)
    if receipt.is_new and sent.event == "booking":
        _count_booking(receipt, tasks)
    return FeedbackAnswer(recorded=True, duplicate=not receipt.is_new, reason=None)


def _was_shown(receipt: "Receipt") -> bool:
    """As far as the server can know."""
    _, booking, logged = receipt
    shown = logged.ranking.shown(booking.shown_ids)[0] if logged else booking.shown_ids
    return shown is None or booking.chosen_id in shown


def _count_booking(receipt: "Receipt", tasks: Registry) -> None:
    from choicerank.service.experiments.analysis.health import judge  # it imports SQLAlchemy

    _, booking, logged = receipt
    if logged and logged.task in tasks.live:
        BOOKINGS.labels(logged.task).inc()
        if verdict := judge(logged.ranking, booking, tasks.live[logged.task].release):
            for name, value in {"bookings": 1, **verdict._asdict()}.items():
                JUDGED.labels(logged.task, name).inc(max(value, 0))
