"""The server's side of the event log: rankings are queued, feedback is written at once."""

import hashlib
import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from choicerank.service.experiments.events.database import Database, Row, batch_row
from choicerank.service.experiments.events.records import (
    UNPLACED,
    Booking,
    EventLogError,
    Feedback,
    Ranking,
    Ticket,
)
from choicerank.service.experiments.events.request_ids import Signer
from choicerank.service.experiments.live.assignment import Placement
from choicerank.service.scoring.engine.runtime import Array

RETENTION_DAYS = 90.0
QUEUE_BYTES = 64 * 2**20

_BATCH_BYTES = 4 * 2**20
_RANKING_BYTES = 600  # what a queued ranking holds besides its request
_WRITE_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_PRUNE_SECONDS = 600.0

logger = logging.getLogger("choicerank.events")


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
        self._signer = Signer(hashlib.sha256(secret.encode()).digest()) if secret else None
        self._prepared = self._failing = False
        self._prune_at = 0.0
        self._lock = threading.Lock()
        self._queue: list[tuple[str, Ranking, bytes]] = []
        self._queued_bytes = 0
        self._room = self._capacity = queue_bytes
        self._unwritten: list[Row] = []
        self._wake, self._closing = threading.Event(), threading.Event()
        self._write()
        self._writer = threading.Thread(target=self._run, name="event-log", daemon=True)
        self._writer.start()

    def record(
        self,
        task: str,
        model: str,
        version: int,
        user_id: bytes | None,
        placement: Placement | None,
        body: bytes,
        ids: Sequence[str | int],
        probabilities: Array,
        top_k: int | None,
        seconds: float,
    ) -> str:
        """Queue a ranking, or count it as dropped, and return its request id. Never waits."""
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
        )
        with self._lock:
            size = self._queued_bytes + len(body) + _RANKING_BYTES
            if fits := size <= self._room:
                self._queue.append((task, ranking, body))
                self._queued_bytes = size
        if not fits:
            self._drop(1)
        elif size > _BATCH_BYTES:
            self._wake.set()
        return request_id

    def feedback(self, feedback: Feedback) -> bool:
        """Blocks until it is on disk. False if the same choice was reported before."""
        request_id, chosen_id, value, shown = msgspec.structs.astuple(feedback)
        ticket = self._prepare().read(request_id)
        shown_ids = None if shown is None else list(map(str, shown))
        booking = Booking(request_id, ticket, time.time(), str(chosen_id), value, shown_ids)
        return self._database.add_booking(booking)

    def close(self) -> None:
        """Write what is queued; whatever the database will not take is counted as dropped."""
        self._closing.set()
        self._wake.set()
        self._writer.join()
        self._write()
        if lost := sum(row["size"] for row in self._unwritten):
            self._unwritten.clear()
            self._drop(lost)
            logger.error("%d rankings were never written to the event log", lost)
        self._database.close()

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
                self._database.add_batches(rows)
                self.written += sum(row["size"] for row in rows)
                del self._unwritten[: len(rows)]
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
