"""One request: its way in past the server's limits, and its way out with the common headers."""

import os
import re
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from choicerank.service.api.errors import Unavailable
from choicerank.service.api.logs import log
from choicerank.service.api.metrics import FEEDBACK, REQUESTS
from choicerank.service.api.registry.scorers import Scorer
from choicerank.service.api.scheduling.queues import Backlog
from choicerank.service.api.settings import Settings
from choicerank.service.scoring.errors import LimitError

SMALL_BODY_BYTES = 128 * 2**10
_LARGEST_BODIES = 8  # a worker holds no more bytes of large bodies than this many of the largest
# Named one by one, since some clients put a charset in Content-Encoding.
_COMPRESSION = re.compile(rb"gzip|deflate|compress|br|zstd", re.IGNORECASE)


class Limits:
    """What a worker's requests share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.backlog = Backlog(settings.max_wait)
        self.room = _LARGEST_BODIES * settings.max_body_bytes


class Exchange:
    scorer: Scorer | None = None
    variant = ""
    status = 0  # until the answer starts
    waited = 0.0
    _held = 0

    def __init__(self, scope: Scope, receive: Receive, send: Send, limits: Limits) -> None:
        self.started = perf_counter()
        self.request_id = os.urandom(16).hex()
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        path = scope["path"]
        self.is_ranking = path == "/rank" or path[:6] == "/rank/"
        self._receive = receive
        self._send = send
        self._limits = limits

    async def read(self) -> bytes:
        """The body, unless it is compressed or too large, or the worker is too far behind."""
        if (coding := self.headers.get(b"content-encoding")) and _COMPRESSION.search(coding):
            raise HTTPException(415, "send the body uncompressed", {"Accept-Encoding": "identity"})
        self._check_length(int(self.headers.get(b"content-length", 0)))
        parts = []
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise HTTPException(408, "the request never arrived in full")
            parts.append(message["body"])
            self._held += len(parts[-1])
            self._limits.room -= len(parts[-1])
            self._check_length(self._held)
            if not message.get("more_body"):
                break
        self.waited = self._limits.backlog.admit()
        return b"".join(parts)

    def _check_length(self, length: int) -> None:
        if length > (most := self._limits.settings.max_body_bytes):
            raise LimitError(f"at most {most} bytes", "body")
        if length > SMALL_BODY_BYTES and self._limits.room < 0:
            raise Unavailable

    async def respond(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        # An answer to HEAD has no second write to let the first one go.
        if self.scope["method"] != "HEAD" and (cork := self.scope.get("state", {}).get("cork")):
            cork()
        await self._send(self._start(status, headers))
        await self._send({"type": "http.response.body", "body": body})

    async def send(self, message: Message) -> None:
        """For an ASGI application that answers in its place."""
        if message["type"] == "http.response.start":
            message = self._start(message["status"], list(message["headers"]))
        await self._send(message)

    def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> Message:
        """Counts before it answers, so that a worker killed in between has lost no count."""
        self.status = status
        headers.append((b"x-request-id", self.request_id.encode()))
        if scorer := self.scorer:
            headers.append(scorer.header)
            if self.variant:
                headers.append((b"x-variant", self.variant.encode()))
            scorer.requests(self.variant, status).inc()
        elif self.is_ranking:
            REQUESTS.labels("", "", "", "", status).inc()
        elif self.scope["path"] == "/feedback":
            FEEDBACK.labels(status).inc()
        return {"type": "http.response.start", "status": status, "headers": headers}

    def close(self) -> None:
        self._limits.room += self._held
        if self._limits.settings.access_log:
            facts = {key: self.scope[key] for key in ("method", "path")} | {
                "status": self.status,
                "seconds": round(perf_counter() - self.started, 6),
                "model": self.scorer and self.scorer.name,
                "request_id": self.request_id,
            }
            log.info("request", extra=facts)
