"""The routes that need no speed: what is served, health, metrics and feedback."""

from time import monotonic
from typing import Any

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool

from choicerank.service.api.catalog import LiveTask, Tasks
from choicerank.service.api.errors import Unavailable
from choicerank.service.api.metrics import exposition
from choicerank.service.experiments.events.records import Feedback
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.requests.request import decoded
from choicerank.service.scoring.requests.spelling import Spelling

router = APIRouter()

_MOST_FEEDBACK_BYTES = 2**20

_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_feedback = msgspec.json.Decoder(Feedback).decode
_feedback_spelling = Spelling(Feedback.__struct_fields__)


@router.post("/rank", summary="Rank for the default task")
@router.post("/rank/{task}")
async def rank() -> None:
    """Orders the alternatives by their probability of being chosen."""
    raise AssertionError("the gateway answers these; they are here for the docs and for a 405")


@router.post("/feedback")
async def feedback(request: Request) -> dict[str, bool]:
    """Reports a booking. It is on disk before the answer, and counts once if sent again."""
    state = request.app.state
    if not state.events:
        raise HTTPException(409, "this server keeps no events: start it with --events")
    booking = _read_feedback(await request.body(), state.settings.max_alternatives)
    deadline = monotonic() + state.settings.max_large_wait

    def write() -> bool:
        # Behind a stalled database, each one in the queue would wait out a timeout of its own.
        if monotonic() > deadline:
            raise Unavailable("the event log is slow")
        return state.events.feedback(booking)

    is_new = await state.feedback_lane.run(write, cost=0.01)
    return {"recorded": True, "duplicate": not is_new}


@router.get("/models")
async def models(tasks: Tasks) -> dict[str, Any]:
    """Each task's live release: its models, their runtimes and their held-out metrics."""
    described = {name: _describe(live) for name, live in tasks.live.items()}
    return {"default_task": tasks.default_task, "tasks": described}


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The worker is answering."""
    return {"status": "ok"}


@router.get("/readyz")
async def readyz() -> dict[str, str]:
    """The models are loaded and warm: until they are, a worker takes no connection."""
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
async def metrics(tasks: Tasks) -> Response:
    """Prometheus metrics, summed over the workers."""
    tasks.flush_drift()
    return Response(await run_in_threadpool(exposition), media_type=CONTENT_TYPE_LATEST)


def _read_feedback(body: bytes, most_shown: int) -> Feedback:
    if len(body) > _MOST_FEEDBACK_BYTES:
        raise LimitError(f"at most {_MOST_FEEDBACK_BYTES} bytes", "body")
    given, known = decoded(_decode_keys, body), Feedback.__struct_fields__
    _feedback_spelling.check(given, "")
    for key in given:
        if key not in known:
            raise InputError(f"unknown: feedback is a booking, with {', '.join(known)}", key[:80])
    booking: Feedback = decoded(_decode_feedback, body)
    if (shown := len(booking.shown_ids or ())) > most_shown:
        raise LimitError(f"at most {most_shown}, not {shown}", "shown_ids")
    return booking


def _describe(live: LiveTask) -> dict[str, Any]:
    manifest, experiment = live.release.manifest, live.state.experiment
    arms = [
        {"name": arm.name, "version": arm.version, "share": experiment.stages[-1].share(at)}
        for experiment in filter(None, [experiment])
        for at, arm in enumerate(experiment.arms)
    ]
    return {
        "version": live.release.version,
        "created": manifest.created,
        "source": manifest.source,
        "default_model": live.default.name,
        "models": {
            name: {
                "version": served.version,
                "runtime": served.model.runtime,
                "solver": served.model.entry.solver,
                "method": served.model.entry.method,
                "metrics": served.model.entry.metrics,
            }
            for name, served in live.models.items()
        },
        "baselines": manifest.baselines,
        "experiment": experiment and {"name": experiment.name, "arms": arms},
        "shadows": [f"{shadow.name}@{shadow.version}" for shadow in live.shadows],
    }
