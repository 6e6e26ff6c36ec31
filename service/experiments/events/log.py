"""The server's side of the event log: rankings are queued, feedback is written at once."""

import logging
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

import msgspec

from choicerank.service.experiments.events.database import Database, booking_key
from choicerank.service.experiments.events.memory import Memory, Remembered, remember
from choicerank.service.experiments.events.records import (
    NOBODY,
    UNPLACED,
    Booking,
    EventLogError,
    Feedback,
    Logged,
    Ranking,
    Ticket,
)
from choicerank.service.experiments.events.request_ids import Signer
from choicerank.service.experiments.events.tables import BATCHES, REFUSALS, Row, batch_row
from choicerank.service.experiments.live.assignment import Placement
from choicerank.service.scoring.engine.runtime import Array

RETENTION_DAYS = 90.0
QUEUE_BYTES = 64 * 2**20

_BATCH_BYTES = 4 * 2**20
_RANKING_BYTES = 600  # what a queued ranking holds besides its request
_WRITE_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_PRUNE_SECONDS = 600.0
_QUEUED_SECONDS = 1.0  # after which another worker has surely written a ranking

logger = logging.getLogger("choicerank.events")


class Receipt(NamedTuple):
    is_new: bool
    booking: Booking
    logged: Logged | None  # its ranking, if that can be found


class EventLog:
    """One for each worker. It starts and ranks whether or not the database can be reached."""

    def __init__(
        self,
        target: str,
        *,
        retention_days: float = RETENTION_DAYS,
        secret: str | None = None,
        queue_bytes: int = QUEUE_BYTES,
    ) -> None:
        self.written = self.dropped = 0
        self._database = Database(target)
        self._retention = retention_days * 86400
        self._signer = Signer.of_password(secret) if secret else None
        self._prepared = self._failing = False
        self._prune_at = 0.0
        self._lock = threading.Lock()
        self._queue: list[Logged] = []
        self._refusals = Counter[tuple[str, str]]()
        self._queued_bytes = 0
        self._room = self._capacity = queue_bytes
        self._unwritten: list[Row] = []
        self._wake, self._closing = threading.Event(), threading.Event()
        self._write()
        self._writer = threading.Thread(target=self._run, name="event-log", daemon=True)
        self._writer.start()
        self._memory = Memory(self._database)

    def record(
        self,
        labels: tuple[str, str, int],
        request: bytes,
        ids: Sequence[str | int],
        probabilities: Array,
        *,
        user_id: bytes | None,
        placement: Placement | None,
        seconds: float,
        top_k: int | None = None,
        page: list[int] | None = None,
        credits: bytes | None = None,
    ) -> str:
        """Queue a ranking, or count it as dropped, and return its request id. Never waits.

        `labels` are the task, the model and its release.
        """
        task, model, version = labels
        if self._signer is None:
            self._drop(1)
            return secrets.token_hex(16)
        ticket = Ticket(time.time(), self._signer.hash_user(user_id), placement or UNPLACED)
        request_id = self._signer.sign(ticket)
        ranking = Ranking(
            request_id,
            ticket,
            model,
            version,
            seconds,
            msgspec.json.encode(ids),
            probabilities.astype("<f4").tobytes(),
            top_k and min(top_k, len(ids)),
            page,
            credits,
        )
        with self._lock:
            size = self._queued_bytes + len(request) + _RANKING_BYTES
            if fits := size <= self._room:
                self._queue.append(Logged(task, ranking, request))
                self._queued_bytes = size
        if not fits:
            self._drop(1)
        elif size > _BATCH_BYTES:
            self._wake.set()
        return request_id

    def count_refusal(self, task: str, feature: str) -> None:
        with self._lock:
            self._refusals[task, feature] += 1

    def history(self, task: str, user_id: bytes) -> bytes | None:
        """The user's remembered bookings, or None if they cannot be known just now."""
        return self._memory.history(task, self._signer.hash_user(user_id)) if self._signer else None

    def feedback(self, feedback: Feedback, remembering: Container[str] = ()) -> Receipt:
        """Blocks until it is on disk. The tasks in `remembering` learn from users' bookings."""
        request_id, chosen_id, value, shown, event = feedback
        ticket = self._prepare().read(request_id)
        shown_ids = None if shown is None else list(map(str, shown))
        booking = Booking(request_id, ticket, time.time(), str(chosen_id), value, shown_ids)
        is_new = self._database.add_feedback(booking, event)
        may_remember = bool(remembering) and event != "click" and ticket.user != NOBODY
        while not (logged := self._find(request_id, ticket)) and may_remember:
            if time.time() > ticket.at + _QUEUED_SECONDS:
                break
            time.sleep(_WRITE_SECONDS / 2)
        if may_remember and logged and logged.task in remembering:
            self._remember(logged, booking, is_cancelled=event == "cancel")
        return Receipt(is_new, booking, logged)

    def close(self) -> None:
        """Write what is queued; whatever the database will not take is counted as dropped."""
        self._memory.close()
        self._closing.set()
        self._wake.set()
        self._writer.join()
        self._write()
        if lost := sum(row["size"] for row in self._unwritten):
            self._unwritten.clear()
            self._drop(lost)
            logger.error("%d rankings were never written to the event log", lost)
        self._database.close()

    def _find(self, request_id: str, ticket: Ticket) -> Logged | None:
        queued = (each for each in self._queue if each.ranking.request_id == request_id)
        return next(queued, None) or self._database.find(request_id, ticket)

    def _remember(self, logged: Logged, booking: Booking, *, is_cancelled: bool) -> None:
        for offer in msgspec.json.decode(logged.request)["alternatives"]:
            if str(offer["id"]) == booking.chosen_id:
                offer.pop("time", None)  # in a history, that is the booking's
                key, (at, user, _) = (
                    booking_key(booking.request_id, booking.chosen_id),
                    booking.ticket,
                )
                fields = None if is_cancelled else msgspec.json.encode(offer)
                remember(self._database, Remembered(key, logged.task, user, at, fields))

    def _write_refusals(self) -> None:
        with self._lock:
            counts, self._refusals = self._refusals, Counter()
        shared = {"ranked_at": time.time()}
        if rows := [
            shared | {"id": secrets.token_hex(16), "task": task, "feature": feature, "count": count}
            for (task, feature), count in counts.items()
        ]:
            self._database.add(REFUSALS, rows)

    def _prepare(self) -> Signer:
        """Unless a secret was given, the database holds the one that all workers share."""
        if not (self._prepared and self._signer):
            secret = self._database.prepare()
            self._signer, self._prepared = self._signer or Signer(secret), True
        return self._signer

    def _run(self) -> None:
        while not self._closing.is_set():
            self._wake.wait(_WRITE_SECONDS)
            self._wake.clear()
            self._write()
            if self._failing:
                self._closing.wait(_RETRY_SECONDS)

    def _write(self) -> None:
        self._pack()
        try:
            self._prepare()
            while self._unwritten:
                rows = self._unwritten[:16]
                self._database.add(BATCHES, rows)
                self.written += sum(row["size"] for row in rows)
                del self._unwritten[: len(rows)]
            self._write_refusals()
            if (now := time.time()) > self._prune_at:
                more = self._database.prune(now - self._retention)
                self._prune_at = now if more else now + _PRUNE_SECONDS
        except EventLogError as error:
            if not self._failing:
                logger.error("%s; ranking goes on, and the log will be tried again", error)
            self._failing = True
        else:
            if self._failing:
                logger.info("the event log %s is back", self._database.name)
            self._failing = False
        self._measure_room()

    def _pack(self) -> None:
        """Compressed, a queue of the same size outlasts a far longer outage."""
        with self._lock:
            queue, self._queue, self._queued_bytes = self._queue, [], 0
        batches: dict[tuple[str, int], tuple[list, list]] = defaultdict(lambda: ([], []))
        for task, ranking, body in queue:
            rankings, bodies = batches[task, ranking.ticket.placement.experiment]
            rankings.append(ranking)
            bodies.append(body)
        self._unwritten += [batch_row(task, *batch) for (task, _), batch in batches.items()]
        self._measure_room()

    def _measure_room(self) -> None:
        held = sum(len(row["rankings"]) + len(row["requests"]) for row in self._unwritten)
        self._room = self._capacity - held

    def _drop(self, count: int) -> None:
        with self._lock:
            self.dropped += count
