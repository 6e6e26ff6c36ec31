"""What is served, whether the server is well, and its metrics."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from choicerank.service.api.metrics import exposition
from choicerank.service.api.registry.registry import LiveTask, Tasks
from choicerank.service.api.registry.scorers import ModelScorer
from choicerank.service.experiments.live.assignment import Experiment
from choicerank.service.scoring.engine.runtime import Runtime
from choicerank.service.scoring.release.manifest import Method, Solver

router = APIRouter(tags=["status"])


class Status(BaseModel):
    status: Literal["ok", "ready"] = Field(description="There is no other answer.")


class ServedModel(BaseModel):
    version: int = Field(description="Its release.", examples=[3])
    runtime: Runtime = Field(description="What runs its graphs.")
    solver: Solver | None = Field(description="The solver that it needs, if any.")
    method: Method | None = Field(description="How that solver works.")
    metrics: dict[str, float] = Field(description="On held-out sets.", examples=[{"nll": 2.18}])


class ArmShare(BaseModel):
    name: str = Field(description="As it was started.", examples=["hnet@3"])
    version: int = Field(description="Its release.", examples=[3])
    share: float = Field(description="Of users.", examples=[0.5])


class RunningExperiment(BaseModel):
    name: str = Field(description="As it was started.", examples=["spring"])
    arms: list[ArmShare] = Field(description="The first is the control.")


class ServedTask(BaseModel):
    version: int = Field(description="The live release.", examples=[3])
    created: str = Field(description="When it was trained.", examples=["2027-01-04T09:00:00Z"])
    source: str = Field(description="The credit for its data.", examples=["Our bookings of 2026"])
    default_model: str = Field(description="It answers without X-Model.", examples=["distilled"])
    models: dict[str, ServedModel] = Field(description="By name.")
    baselines: dict[str, dict[str, float]] = Field(
        description="The metrics of simple rules.", examples=[{"uniform": {"nll": 3.2}}]
    )
    experiment: RunningExperiment | None = Field(description="The one that is running.")
    shadows: list[str] = Field(description="They score for the metrics.", examples=[["pcmc@3"]])
    policies: list[str] = Field(description="The stored ones.", examples=[["margin"]])


class ServedTasks(BaseModel):
    default_task: str | None = Field(description="That of `POST /rank`.", examples=["flights"])
    tasks: dict[str, ServedTask] = Field(description="By name.")


@router.get("/models")
async def models(tasks: Tasks) -> ServedTasks:
    """Each task's live release: its models, their runtimes and their held-out metrics."""
    described = {name: _task(live) for name, live in tasks.live.items()}
    return ServedTasks(default_task=tasks.default_task, tasks=described)


@router.get("/healthz")
async def healthz() -> Status:
    """The worker is answering."""
    return Status(status="ok")


@router.get("/readyz")
async def readyz() -> Status:
    """The models are loaded and warm: until they are, a worker takes no connection."""
    return Status(status="ready")


@router.get("/metrics", response_class=Response)
async def metrics(tasks: Tasks) -> Response:
    """Prometheus metrics, summed over the workers."""
    tasks.flush_drift()
    return Response(await run_in_threadpool(exposition), media_type=CONTENT_TYPE_LATEST)


def _task(live: LiveTask) -> ServedTask:
    manifest = live.release.manifest
    return ServedTask(
        version=live.release.version,
        created=manifest.created,
        source=manifest.source,
        default_model=live.default.name,
        models={name: _model(scorer) for name, scorer in live.models.items()},
        baselines=manifest.baselines,
        experiment=_experiment(running) if (running := live.state.experiment) else None,
        shadows=[f"{shadow.name}@{shadow.version}" for shadow in live.shadows],
        policies=list(live.state.policies),
    )


def _model(scorer: ModelScorer) -> ServedModel:
    entry = scorer.model.entry
    return ServedModel(
        version=scorer.version,
        runtime=scorer.model.runtime,
        solver=entry.solver,
        method=entry.method,
        metrics=entry.metrics,
    )


def _experiment(experiment: Experiment) -> RunningExperiment:
    arms = [
        ArmShare(name=arm.name, version=arm.version, share=experiment.stages[-1].share(at))
        for at, arm in enumerate(experiment.arms)
    ]
    return RunningExperiment(name=experiment.name, arms=arms)
