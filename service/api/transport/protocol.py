"""Uvicorn's HTTP protocol, with what it lacks: limits on a client's time and headers, and the
body of a request that offers an upgrade."""

import asyncio
from http import HTTPStatus
from typing import Any, cast

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from choicerank.service.api.errors import Problem

_MOST_HEADER_BYTES = 64 * 2**10
_LOOKS = 5  # at a connection, within one timeout


class _Corkable:
    """A transport that can join two writes. Uvicorn writes an answer's head and body apart, and the
    second system call and packet cost a tenth of a small request."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._corked = False
        self._held = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def cork(self) -> None:
        """Hold the next write back until the one after it."""
        self._corked = True

    def write(self, data: bytes) -> None:
        if self._corked:
            self._corked, self._held = False, data
        else:
            self._transport.write(self._held + data)
            self._held = b""


class WatchfulProtocol(HttpToolsProtocol):
    """A connection is looked at now and then, so that a request pays for no timer of its own."""

    def __init__(self, *arguments: Any, client_timeout: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._interval = client_timeout / _LOOKS
        self._stalled_looks = 0
        self._last_seen: object = None
        self._header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        corkable = _Corkable(transport)
        super().connection_made(cast(asyncio.Transport, corkable))
        self.app_state = self.app_state | {"cork": corkable.cork}  # reaches the app in its scope
        self._timer = self.loop.call_later(self._interval, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._parse(data)
        if self.cycle and self.cycle.scope is self.scope:
            self._header_bytes = 0
            return
        self._header_bytes += len(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self._refuse(431, f"the headers are longer than {_MOST_HEADER_BYTES} bytes")

    def _parse(self, data: bytes | memoryview) -> None:
        """The parser stops at the body of a request that offers another protocol, such as h2c. The
        offer may be ignored, so that request is parsed again without it."""
        pending = [data]
        while pending and self.parser:
            data = pending.pop()
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self._refuse(400, "not a valid HTTP request")
            except httptools.HttpParserUpgrade as stop:
                if self.scope["method"] == "CONNECT":
                    return self._refuse(405, "this server is not a proxy")
                pending += memoryview(data)[stop.args[0] :], self._head_without_upgrade()
                # The old one would read no further after `Connection: close`.
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's
        return None

    def _should_upgrade(self) -> bool:
        """Asked only of a request with an offer. True has uvicorn leave it to `_parse`."""
        return True

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
        headers = (b": ".join(header) for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"", b""])

    def _look(self) -> None:
        self._timer = self.loop.call_later(self._interval, self._look)
        cycle = self.cycle
        idle = self.timeout_keep_alive_task is not None
        working = cycle and not (cycle.more_body or cycle.response_complete)
        unread = self.transport.get_write_buffer_size() > 0
        moved_on = (cycle and cycle.scope) is not self._last_seen
        self._last_seen = cycle and cycle.scope
        waiting = unread or not (idle or working)
        self._stalled_looks = self._stalled_looks + 1 if waiting and not moved_on else 0
        if self._stalled_looks < _LOOKS:
            return
        # Nothing is said on a connection that asked nothing, or that has had its answer.
        if (
            unread
            or self.scope is None
            or (cycle and cycle.scope is self.scope and cycle.response_started)
        ):
            self.transport.abort()
        else:
            self._refuse(408, "the request took too long to arrive")

    def _refuse(self, status: int, cause: str) -> None:
        if self.transport.is_closing():
            return
        body = msgspec.json.encode(Problem(cause, None, None))
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
