"""The parts of a worker, put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, NoReturn

from fastapi import FastAPI, Request
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from choicerank.service.api.metrics import EVENTS
from choicerank.service.api.registry.registry import Registry
from choicerank.service.api.registry.startup import resolve
from choicerank.service.api.routes import docs, explain, feedback, playground, status
from choicerank.service.api.routes.rank import Ranker
from choicerank.service.api.scheduling.queues import Lane
from choicerank.service.api.settings import Settings
from choicerank.service.api.transport.gateway import Gateway

if TYPE_CHECKING:
    from choicerank.service.experiments.events.log import EventLog

_TALLY_SECONDS = 0.5


def create_app(settings: Settings) -> ASGIApp:
    """Returns once the models are loaded and warm."""
    settings = resolve(settings)
    registry = Registry(settings)
    events = _open_events(settings)
    app = Gateway(settings, Ranker(settings, registry, events), _routes(settings, registry, events))
    if not settings.cors_origin:
        return app
    return CORSMiddleware(
        app,
        allow_origins=settings.cors_origin,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", "X-API-Key", "X-Model", "X-User-Id"],
        expose_headers=["Retry-After", "X-Model", "X-Request-Id", "X-Variant"],
    )


def _routes(settings: Settings, registry: Registry, events: "EventLog | None") -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        chores = asyncio.gather(registry.watch(), _tally(registry, events))
        yield
        chores.cancel()
        await asyncio.gather(chores, return_exceptions=True)
        if events:
            events.close()

    app = FastAPIOffline(
        title="choicerank",
        version=version("choicerank"),
        description="Ranks alternatives by their probability of being chosen.",
        docs_url=None,
        redoc_url=None,
        static_url=f"/{docs.ASSETS}",
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _leave_to_gateway, Exception: _leave_to_gateway},
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.state.settings = settings
    app.state.registry = registry
    app.state.events = events
    app.state.feedback_lane = Lane("feedback", 4, settings.max_large_wait)
    app.state.insight_lane = Lane("insight", 1, settings.max_large_wait)
    for routes in feedback, explain, status, docs, *[playground] * settings.page:
        app.include_router(routes.router)
    app.openapi = lambda: docs.document(app, registry, keyed=bool(settings.api_key))  # type: ignore[method-assign]
    return app


async def _leave_to_gateway(_: Request, error: Exception) -> NoReturn:
    raise error


def _open_events(settings: Settings) -> "EventLog | None":
    if not settings.events:
        return None
    from choicerank.service.experiments.events.log import EventLog  # SQLAlchemy is slow to import

    return EventLog(settings.events, retention_days=settings.retention_days, secret=settings.secret)


async def _tally(registry: Registry, events: "EventLog | None") -> None:
    """Bring the metrics that are counted in batches up to date."""
    counted = {"written": 0, "dropped": 0}
    while True:
        registry.flush_drift()
        for outcome, before in counted.items() if events else ():
            counted[outcome] = getattr(events, outcome)
            EVENTS.labels(outcome).inc(counted[outcome] - before)
        await asyncio.sleep(_TALLY_SECONDS)
