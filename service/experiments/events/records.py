"""What the event log holds. A change to a stored field needs a new `database.FORMAT`."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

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
    page: list[int] | None = None  # the rows as returned, unless the likeliest came first
    credits: bytes | None = None  # of an interleaved page: each row's arm as int8, or -1

    def shown(self, shown_ids: list[str] | None) -> tuple[list[str], Array]:
        """The offers that the user saw, from the top down, and their probabilities."""
        ids = list(map(str, msgspec.json.decode(self.ids)))
        probabilities = np.frombuffer(self.probabilities, "<f4").astype(float)
        order = self.page or np.argsort(-probabilities, kind="stable")[: self.top_k].tolist()
        if shown_ids is not None:
            rows = {id_: row for row, id_ in enumerate(ids)}
            order = [rows[id_] for id_ in dict.fromkeys(shown_ids) if id_ in rows]
        return [ids[row] for row in order], probabilities[order]

    def credited_arm(self, chosen_id: str) -> int:
        row = list(map(str, msgspec.json.decode(self.ids))).index(chosen_id)
        return int(np.frombuffer(self.credits, np.int8)[row]) if self.credits else -1


class Logged(NamedTuple):
    task: str
    ranking: Ranking
    request: bytes


Event = Literal["booking", "click", "cancel"]


class Feedback(NamedTuple):
    request_id: str
    chosen_id: str | int
    value: float | None = None
    shown_ids: list[str | int] | None = None
    event: Event = "booking"


class Booking(NamedTuple):
    """Feedback as it is read back. A click has the same fields."""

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
