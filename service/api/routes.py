"""The routes that need no speed: what is served, health, metrics and feedback."""

from typing import Any

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool

from service.api.catalog import LiveTask, Tasks
from service.api.metrics import exposition
from service.experiments.records import Feedback
from service.scoring.request import decoded
from service.scoring.spelling import Spelling

router = APIRouter()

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
    body = await request.body()
    booking = decoded(_decode_feedback, body)
    decoded(_feedback_spelling.check_body, body)  # a resend could not mend a value lost to a typo
    is_new = await state.feedback_lane.run(state.events.feedback, booking, cost=0.01)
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
