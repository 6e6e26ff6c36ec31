"""What the event log holds. A change to a stored field needs a new `database.FORMAT`."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from choicerank.service.experiments.live.assignment import Placement
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import ChoiceRankError


class EventLogError(ChoiceRankError):
    """The event log cannot be opened, read or written just now."""


class Ticket(NamedTuple):
    """What a request id says about its ranking."""

    at: float
    user: bytes  # hashed; all zeros without an X-User-Id
    placement: Placement


NOBODY = bytes(8)
UNPLACED = Placement(0, 0, 0)  # outside every experiment


class Ranking(Struct, array_like=True, gc=False):
    request_id: str
    ticket: Ticket
    model: str
    version: int
    seconds: float
    ids: bytes  # a JSON list, in the order of the request
    probabilities: bytes  # float32, in the same order
    top_k: int | None

    def shown(self, shown_ids: list[str] | None) -> tuple[list[str], Array]:
        """The offers that the user saw, from the top down, and their probabilities."""
        ids = list(map(str, msgspec.json.decode(self.ids)))
        probabilities = np.frombuffer(self.probabilities, "<f4").astype(float)
        order = np.argsort(-probabilities, kind="stable")[: self.top_k].tolist()
        if shown_ids is not None:
            rows = {id_: row for row, id_ in enumerate(ids)}
            order = [rows[id_] for id_ in dict.fromkeys(shown_ids) if id_ in rows]
        return [ids[row] for row in order], probabilities[order]


class Feedback(Struct, forbid_unknown_fields=True):
    """The body of `POST /feedback`."""

    request_id: Annotated[str, Meta(description="From the answer of `/rank`.")]
    chosen_id: Annotated[str | int, Meta(description="The offer that was booked.")]
    value: Annotated[float, Meta(ge=0, le=1e15, description="Revenue, say.")] | None = None
    shown_ids: Annotated[
        list[str | int] | None,
        Meta(description="What the user saw, from the top, if not the ranking as it was returned."),
    ] = None


class Booking(NamedTuple):
    """Feedback as it is read back."""

    request_id: str
    ticket: Ticket
    at: float
    chosen_id: str
    value: float | None
    shown_ids: list[str] | None


def by_request(bookings: Iterable[Booking]) -> dict[str, list[Booking]]:
    grouped: dict[str, list[Booking]] = {}
    for booking in bookings:
        grouped.setdefault(booking.request_id, []).append(booking)
    return grouped
