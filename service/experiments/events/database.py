"""Writing and reading rankings and feedback."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
import zstandard

from choicerank.service.experiments.events.connection import Connection
from choicerank.service.experiments.events.records import (
    Booking,
    Event,
    EventLogError,
    Logged,
    Ranking,
    Ticket,
)
from choicerank.service.experiments.events.tables import (
    ABOUT,
    BATCHES,
    FEEDBACK,
    FORMAT,
    METADATA,
    REFUSALS,
    SIGNALS,
    unpack,
)
from choicerank.service.experiments.live.assignment import Placement

_SETUP_LOCK = 0x63686F696365
_LONGEST_BATCH_SECONDS = 30.0
_MOST_BATCHES_SEARCHED = 500


class Batch:
    """Its requests are many times larger than its rankings, so they are unpacked only if used."""

    def __init__(self, row: Any) -> None:
        self.rankings: list[Ranking] = unpack(row.rankings, list[Ranking])
        self._packed = row.requests

    @cached_property
    def requests(self) -> list[bytes]:
        requests: list[bytes] = unpack(self._packed, list[bytes])
        return requests


def booking_key(request_id: str, chosen_id: str) -> str:
    return hashlib.sha256(f"{request_id}{chosen_id}".encode()).hexdigest()


class Database(Connection):
    _format = FORMAT

    @classmethod
    def existing(cls, target: str) -> Self:
        """For reading, which changes nothing: a mistyped path must not become an empty log."""
        database = cls(target)
        if database.is_sqlite and not Path(database.name).is_file():
            raise EventLogError(f"there is no event log at {database.name}")
        with database.transaction() as connection:
            if not sa.inspect(connection).has_table(ABOUT.name):
                raise EventLogError(f"{database.name} holds no event log")
            database._format = database._checked_format(connection)
        return database

    def prepare(self) -> bytes:
        """Make the tables that are missing, and return the secret."""
        with self.transaction() as connection:
            # Workers and replicas start together, and only one of them may make the secret.
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
            if not sa.inspect(connection).has_table(ABOUT.name):
                METADATA.create_all(connection)
                about = {"format": FORMAT, "secret": secrets.token_bytes(32), "pruned_until": 0}
                connection.execute(ABOUT.insert(), about)
            if self._checked_format(connection) < FORMAT:
                METADATA.create_all(connection)
                connection.execute(ABOUT.update().values(format=FORMAT))
            self._format = FORMAT
            return connection.execute(sa.select(ABOUT.c.secret)).scalar_one()

    def add_feedback(self, booking: Booking, event: Event = "booking") -> bool:
        """On disk when this returns. False if it was there already."""
        row = booking._asdict()
        at, user, placement = row.pop("ticket")
        key = booking_key(booking.request_id, booking.chosen_id)
        row |= {"id": key, "ranked_at": at, "user_hash": user, **placement._asdict()}
        if event == "booking":
            return self.add(FEEDBACK, [row]) == 1
        return self.add(SIGNALS, [row | {"event": event}]) == 1

    def prune(self, before: float) -> int:
        """Delete some of what is older, few enough that no writer waits long."""
        deleted = 0
        with self.transaction() as connection:
            for table, most in (BATCHES, 200), (FEEDBACK, 5000), (SIGNALS, 5000), (REFUSALS, 5000):
                old = sa.select(table.c.id).where(table.c.ranked_at < before).limit(most)
                deleted += connection.execute(table.delete().where(table.c.id.in_(old))).rowcount
            if deleted:
                behind = ABOUT.update().where(ABOUT.c.pruned_until < before)
                connection.execute(behind.values(pruned_until=before))
        return deleted

    def pruned_until(self) -> float:
        with self.transaction() as connection:
            return connection.execute(sa.select(ABOUT.c.pruned_until)).scalar_one()

    def bookings(self, experiment: int | None = None, since: float = 0) -> Iterator[Booking]:
        """In order of arrival, less those that were cancelled before or since."""
        query = FEEDBACK.select().where(FEEDBACK.c.ranked_at >= since).order_by(FEEDBACK.c.at)
        if experiment is not None:
            query = query.where(FEEDBACK.c.experiment == experiment)
        if self._format > 1:
            query = query.where(
                ~sa.exists().where(SIGNALS.c.id == FEEDBACK.c.id, SIGNALS.c.event == "cancel")
            )
        return map(_booking, self.rows(query, at_once=5000))

    def clicks(self) -> Iterator[Booking]:
        query = SIGNALS.select().where(SIGNALS.c.event == "click").order_by(SIGNALS.c.at)
        return map(_booking, self.rows(query, at_once=5000) if self._format > 1 else ())

    def refusals(self, task: str, since: float) -> Counter[str]:
        """How many requests were refused for each feature."""
        total = sa.select(REFUSALS.c.feature, sa.func.sum(REFUSALS.c["count"]))
        query = total.where(REFUSALS.c.task == task, REFUSALS.c.ranked_at >= since)
        rows = self.rows(query.group_by(REFUSALS.c.feature), 100) if self._format > 1 else ()
        return Counter({feature: int(count) for feature, count in rows})

    def rankings(self, experiment: int) -> Iterator[Ranking]:
        query = sa.select(BATCHES.c.rankings).where(BATCHES.c.experiment == experiment)
        for row in self.rows(query, at_once=100):
            yield from unpack(row.rankings, list[Ranking])

    def batches(self, task: str, since: float = 0) -> Iterator[Batch]:
        """The oldest first."""
        query = BATCHES.select().where(BATCHES.c.task == task, BATCHES.c.ranked_at >= since)
        return map(Batch, self.rows(query.order_by(BATCHES.c.ranked_at), at_once=20))

    def requests(self, task: str) -> Iterator[tuple[Ranking, bytes]]:
        for batch in self.batches(task):
            yield from zip(batch.rankings, batch.requests, strict=True)

    def find(self, request_id: str, ticket: Ticket) -> Logged | None:
        """A request id tells its time, so only the few batches begun just before can hold it."""
        query = (
            sa.select(BATCHES.c.id, BATCHES.c.rankings)
            .where(BATCHES.c.ranked_at.between(ticket.at - _LONGEST_BATCH_SECONDS, ticket.at))
            .order_by(BATCHES.c.ranked_at.desc())
            .limit(_MOST_BATCHES_SEARCHED)
        )
        wanted = request_id.encode()
        with closing(self.rows(query, at_once=4)) as rows:
            holders = (row.id for row in rows if wanted in zstandard.decompress(row.rankings))
            holder = next(holders, None)
        for row in (
            list(self.rows(BATCHES.select().where(BATCHES.c.id == holder), 1)) if holder else ()
        ):
            batch = Batch(row)
            for ranking, request in zip(batch.rankings, batch.requests, strict=True):
                if ranking.request_id == request_id:
                    return Logged(row.task, ranking, request)
        return None

    def _checked_format(self, connection: sa.Connection) -> int:
        found: int = connection.execute(sa.select(ABOUT.c.format)).scalar_one()
        if found > FORMAT:
            raise EventLogError(
                f"the event log {self.name} has format {found}, and this choicerank reads up to "
                f"{FORMAT}: upgrade choicerank"
            )
        return found


def _booking(row: Any) -> Booking:
    ticket = Ticket(row.ranked_at, row.user_hash, Placement(row.experiment, row.stage, row.arm))
    return Booking(row.request_id, ticket, row.at, row.chosen_id, row.value, row.shown_ids)
