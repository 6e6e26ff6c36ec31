"""The bookings that the service remembers for each user.

Every worker holds a copy and follows the table in the background, so no request waits for it.
"""

import threading
import time
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from choicerank.service.experiments.events.database import Batch, Database
from choicerank.service.experiments.events.records import NOBODY, EventLogError
from choicerank.service.experiments.events.tables import (
    BATCHES,
    FEEDBACK,
    MEMORY,
    SIGNALS,
    batch_row,
)
from choicerank.service.scoring.sources.travellers import MAX_HISTORY

_POLL_SECONDS = 0.5
_OVERLAP_SECONDS = 15.0  # for clocks that differ, and writes that commit late
_STALE_SECONDS = 5.0
_ROWS_A_WRITE = 5000
_EVERYTHING = "everything"  # the id of a row whose change has every worker read the table anew


class Remembered(NamedTuple):
    id: str
    task: str
    user_hash: bytes
    at: float
    offer: bytes | None  # None cancels it, also ahead of its arrival


def remember(database: Database, booking: Remembered) -> None:
    row = booking._asdict() | {"changed": time.time()}
    cancelled = {"offer": None, "changed": row["changed"], "task": booking.task}
    database.add(MEMORY, [row], or_update=None if booking.offer else cancelled)


def import_bookings(database: Database, bookings: Iterable[Remembered]) -> int:
    """Gives how many were new."""
    rows, added = (each._asdict() | {"changed": 0.0} for each in bookings), 0
    while block := list(islice(rows, _ROWS_A_WRITE)):
        added += database.add(MEMORY, block)
    _announce(database)
    return added


def forget(database: Database, user: bytes) -> dict[str, int]:
    """Erase a user from every table. Gives how much there was of each kind."""
    erased = {"searches": 0, "pieces of feedback": 0, "remembered bookings": 0}
    listed = sa.select(BATCHES.c.id, BATCHES.c.rankings, sa.null().label("requests"))
    holders = [
        row.id
        for row in database.rows(listed, at_once=100)
        if any(each.ticket.user == user for each in Batch(row).rankings)
    ]
    for holder in holders:
        erased["searches"] += _erase_searches(database, holder, user)
    with database.transaction(statement_seconds=0) as connection:
        for table, kind in (
            (FEEDBACK, "pieces of feedback"),
            (SIGNALS, "pieces of feedback"),
            (MEMORY, "remembered bookings"),
        ):
            erased[kind] += connection.execute(
                table.delete().where(table.c.user_hash == user)
            ).rowcount
    _announce(database)
    return erased


def _erase_searches(database: Database, batch_id: str, user: bytes) -> int:
    with database.transaction() as connection:
        taken = BATCHES.delete().where(BATCHES.c.id == batch_id).returning(BATCHES)
        for row in connection.execute(taken).all():
            batch = Batch(row)
            pairs = zip(batch.rankings, batch.requests, strict=True)
            kept = [pair for pair in pairs if pair[0].ticket.user != user]
            if kept:
                rankings, requests = zip(*kept, strict=True)
                connection.execute(BATCHES.insert(), batch_row(row.task, rankings, requests))
            return len(batch.rankings) - len(kept)
    return 0


def _announce(database: Database) -> None:
    remember(database, Remembered(_EVERYTHING, "", NOBODY, 0.0, None))


Bookings = dict[tuple[str, bytes], dict[str, tuple[float, bytes]]]  # by task and user, then by id


class Memory:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._bookings: Bookings = {}
        self._read_at = 0.0  # when the latest finished reading began
        self._announced: float | None = None
        self._closing = threading.Event()
        threading.Thread(target=self._follow, name="memory", daemon=True).start()

    def history(self, task: str, user: bytes) -> bytes | None:
        """The offers as a JSON array's items, the oldest first. None while the copy is behind."""
        if time.time() > self._read_at + _STALE_SECONDS:
            return None
        bookings = sorted(self._bookings.get((task, user), {}).values())
        return b",".join([offer for _, offer in bookings])

    def close(self) -> None:
        self._closing.set()

    def _follow(self) -> None:
        while not self._closing.is_set():
            try:
                self._read()
            except EventLogError:  # the writer of rankings logs it
                self._closing.wait(1)
            self._closing.wait(_POLL_SECONDS)

    def _read(self) -> None:
        started, query = time.time(), MEMORY.select()
        recent = query.where(MEMORY.c.changed > self._read_at - _OVERLAP_SECONDS)
        rows = list(self._database.rows(recent, at_once=1000)) if self._read_at else []
        announced = next((row.changed for row in rows if row.id == _EVERYTHING), self._announced)
        if self._read_at and announced == self._announced:
            _apply(rows, self._bookings)
        else:
            self._bookings = _apply(self._database.rows(query, at_once=1000), {})
        self._read_at, self._announced = started, announced


def _apply(rows: Iterable[sa.Row], bookings: Bookings) -> Bookings:
    for id_, task, user, at, offer, _ in rows:
        own = dict(bookings.get((task, user), ()))  # a copy, since a request may be reading it
        if offer:
            own[id_] = at, offer
        else:
            own.pop(id_, None)
        if len(own) > MAX_HISTORY:
            del own[min(own, key=own.__getitem__)]
        bookings[task, user] = own
    return bookings
