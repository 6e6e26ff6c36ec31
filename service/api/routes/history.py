"""What the service remembers of the user of a request."""

from typing import TYPE_CHECKING

from choicerank.service.api.metrics import HISTORIES
from choicerank.service.api.registry.registry import LiveTask

if TYPE_CHECKING:
    from choicerank.service.experiments.events.log import EventLog


def remembered(
    events: "EventLog | None", live: LiveTask, user_id: bytes, body: bytes
) -> bytes | None:
    """The items of a `history`, unless the request brings its own."""
    if not (events and live.remembers) or b'"history"' in body:
        return None
    history = events.history(live.name, user_id)
    outcome = "unavailable" if history is None else "found" if history else "stranger"
    HISTORIES.labels(live.name, outcome).inc()
    return history
