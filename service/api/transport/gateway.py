"""The outermost application: it checks the key, sends /rank its short way, and words errors."""

import base64
import binascii
from collections.abc import Iterable
from hashlib import sha256

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from choicerank.service.api.errors import error_response
from choicerank.service.api.routes.rank import Ranker
from choicerank.service.api.settings import Settings
from choicerank.service.api.transport.exchange import Exchange, Limits

HEALTH_CHECKS = ("/healthz", "/readyz")


class Gateway:
    def __init__(self, settings: Settings, ranker: Ranker, routes: ASGIApp) -> None:
        self._limits = Limits(settings)
        self._keys = _Keys(settings.api_key) if settings.api_key else None
        self._ranker = ranker
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._routes(scope, receive, send)
        exchange = Exchange(scope, receive, send, self._limits)
        try:
            if self._keys and scope["path"] not in HEALTH_CHECKS:
                self._keys.check(exchange.headers)
            if exchange.is_ranking:
                await self._ranker.answer(exchange)
            else:
                await self._route(exchange, receive)
        except Exception as error:
            response = error_response(error, exchange.request_id)
            if not exchange.status:
                await exchange.respond(
                    response.status_code, response.raw_headers, bytes(response.body)
                )
        finally:
            exchange.close()
        return None

    async def _route(self, exchange: Exchange, receive: Receive) -> None:
        # Only a POST is ever shed, so probes and scrapes are answered under any load.
        body = await exchange.read() if exchange.scope["method"] == "POST" else b""
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._routes(exchange.scope, replay, exchange.send)


class _Keys:
    """Keys are compared as hashes, so the time that a comparison takes tells nothing of them."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._hashes = {sha256(key.encode()).digest() for key in keys}

    def check(self, headers: dict[bytes, bytes]) -> None:
        key = headers.get(b"x-api-key") or _credential(headers.get(b"authorization", b""))
        if not key or sha256(key).digest() not in self._hashes:
            raise HTTPException(
                401,
                "send an API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`",
                {"WWW-Authenticate": 'Basic realm="choicerank"'},
            )


def _credential(authorization: bytes) -> bytes:
    """A bearer token, or the password that a browser asked its user for."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""
