"""`/compare` and `/explain`. They share a thread and a queue that `/rank` never waits for."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from choicerank.service.api.registry.registry import LiveTask, Tasks
from choicerank.service.api.registry.scorers import ModelScorer
from choicerank.service.api.routes.bodies import json_body
from choicerank.service.api.routes.history import remembered
from choicerank.service.experiments.live.state import Live
from choicerank.service.scoring.decisions import explain as why
from choicerank.service.scoring.decisions.policy import policy_in

MAX_MODELS = 16

router = APIRouter()
Json = dict[str, Any]


class Comparison(BaseModel):
    models: list[str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_MODELS,
        description="Such as `hnet` or `hnet@3`; by default all of the live release.",
    )


class Question(BaseModel):
    model: str | None = Field(None, description="Such as `hnet` or `hnet@3`.")
    feature: str | None = Field(
        None, description="The numeric field for elasticities; by default the price."
    )
    step: float = Field(
        why.DEFAULT_STEP, ge=why.MIN_STEP, lt=1, description="The fraction that it moves each way."
    )
    ids: list[str | int] | None = Field(
        None, description="The offers to explain; by default the `top_k` likeliest, or all."
    )


class Compared(BaseModel):
    task: str = Field(description="The task that was asked.")
    results: list[Json] = Field(
        description="For each model: its ranking as `/rank` gives it, and its times in seconds."
    )
    warnings: list[Json] = Field(description="What is odd about the search, as `/rank` says it.")


class Explained(BaseModel):
    task: str = Field(description="The task that was asked.")
    version: int = Field(description="The release.")
    model: str = Field(description="The model that is explained.")
    note: str = Field(description="What the figures can and cannot say.")
    feature: str | None = Field(description="The field of the elasticities.")
    step: float = Field(description="The fraction that it was moved each way.")
    ranking: list[Json] = Field(description="As `/rank` gives it, with no policy.")
    conversion: float | None = Field(None, description="If the release knows demand.")
    conversion_elasticity: float | None = Field(
        None, description="The % change in conversion when `feature` rises 1% for all offers."
    )
    explanations: list[Json] = Field(
        description="For each offer: the effect of its `features`, its `elasticity`, and each "
        "rival's share after its `removal`."
    )


def _beside_a_search(options: type[BaseModel]) -> Json:
    return {"x-fields": options.model_json_schema()["properties"]}


@router.post("/compare/{task}", response_model=Compared, openapi_extra=_beside_a_search(Comparison))
async def compare(
    task: str, asked: Annotated[Comparison, json_body(Comparison)], request: Request, tasks: Tasks
) -> Response:
    """One search through several models: each one's ranking, network time and solver time."""
    live, body = tasks.get(task), await request.body()
    chosen = [await tasks.pick(live, name) for name in asked.models or live.models]
    history = _history(live, request, body)
    answer = await request.app.state.insight_lane.run(compared, chosen, body, history, live.state)
    return Response(answer, media_type="application/json")


@router.post("/explain/{task}", response_model=Explained, openapi_extra=_beside_a_search(Question))
async def explain(
    task: str, question: Annotated[Question, json_body(Question)], request: Request, tasks: Tasks
) -> Response:
    """For each offer: what its features do, its elasticities, and where its share would go."""
    live, body = tasks.get(task), await request.body()
    scorer = await tasks.pick(live, question.model or request.headers.get("x-model"))
    history = _history(live, request, body)
    answer = await request.app.state.insight_lane.run(explained, scorer, body, history, question)
    return Response(answer, headers={"X-Model": scorer.name}, media_type="application/json")


def _history(live: LiveTask, request: Request, body: bytes) -> bytes | None:
    user_id = dict(request.headers.raw).get(b"x-user-id")
    return remembered(request.app.state.events, live, user_id, body) if user_id else None


def compared(
    chosen: Sequence[ModelScorer], body: bytes, history: bytes | None, state: Live
) -> bytes:
    sent = policy_in(body)
    policy = state.policy(sent) if isinstance(sent, str) else sent
    # Each release reads the search by its own schema.
    readers = {scorer.version: scorer.reader for scorer in chosen}
    fields = policy.fields if policy else ()
    choices = {at: each.read(body, fields, history) for at, each in readers.items()}
    results = [
        {"model": scorer.name, "version": scorer.version} | result
        for scorer in chosen
        for result in why.compare([scorer.model], choices[scorer.version], policy)
    ]
    warnings = choices[chosen[0].version].warnings
    return msgspec.json.encode({"task": chosen[0].task, "results": results, "warnings": warnings})


def explained(scorer: ModelScorer, body: bytes, history: bytes | None, question: Question) -> bytes:
    answer = why.explain(
        scorer.model,
        scorer.release.schema,
        scorer.reader,
        scorer.reader.flat(body, history),
        feature=question.feature,
        step=question.step,
        ids=question.ids,
        request_bytes=len(body),
    )
    return msgspec.json.encode({"task": scorer.task, "version": scorer.version} | answer)
