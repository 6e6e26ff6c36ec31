"""`/compare` and `/explain`. They share a thread and a queue that `/rank` never waits for."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from choicerank.service.api.catalog import Tasks
from choicerank.service.api.served import Served
from choicerank.service.scoring.decisions import explain as why
from choicerank.service.scoring.requests.request import decoded, parse_json

MAX_MODELS = 16

router = APIRouter(tags=["insight"])


class Comparison(Struct):
    models: Annotated[
        Annotated[list[str], Meta(min_length=1, max_length=MAX_MODELS)] | None,
        Meta(description="Such as `hnet` or `hnet@3`; by default all of the live release."),
    ] = None


class Question(Struct):
    model: Annotated[str | None, Meta(description="Such as `hnet` or `hnet@3`.")] = None
    feature: Annotated[
        str | None, Meta(description="The numeric field for elasticities; by default the price.")
    ] = None
    step: Annotated[
        float,
        Meta(ge=why.MIN_STEP, lt=1, description="The fraction by which it moves each way."),
    ] = why.DEFAULT_STEP
    ids: Annotated[
        list[str | int] | None,
        Meta(description="The offers to explain; by default the `top_k` likeliest, or all."),
    ] = None


_read_comparison = msgspec.json.Decoder(Comparison).decode
_read_question = msgspec.json.Decoder(Question).decode


def _documented(options: type[Struct]) -> dict[str, Any]:
    return {"x-fields": msgspec.json.schema(options)["$defs"][options.__name__]["properties"]}


@router.post("/compare/{task}", openapi_extra=_documented(Comparison))
async def compare(task: str, request: Request, tasks: Tasks) -> Response:
    """One search through several models: each one's ranking, network time and solver time."""
    live, body = tasks.get(task), await request.body()
    names = decoded(_read_comparison, body).models or live.models
    chosen = [await tasks.pick(live, name) for name in names]
    answer = await request.app.state.insight_lane.run(_compare, chosen, body)
    return Response(answer, media_type="application/json")


@router.post("/explain/{task}", openapi_extra=_documented(Question))
async def explain(task: str, request: Request, tasks: Tasks) -> Response:
    """For each offer: what its features do, its elasticities, and where its share goes without it.

    These are shares among those who book, not demand.
    """
    live, body = tasks.get(task), await request.body()
    question = decoded(_read_question, body)
    served = await tasks.pick(live, question.model or request.headers.get("x-model"))
    answer = await request.app.state.insight_lane.run(_explain, served, body, question)
    return Response(answer, headers={"X-Model": served.name}, media_type="application/json")


def _compare(chosen: Sequence[Served], body: bytes) -> bytes:
    # Each release reads the search by its own schema.
    readers = {served.version: served.reader for served in chosen}
    choices = {version: reader.read(body) for version, reader in readers.items()}
    results = [
        {"model": served.name, "version": served.version} | result
        for served in chosen
        for result in why.compare([served.model], choices[served.version])
    ]
    return msgspec.json.encode({"task": chosen[0].task, "results": results})


def _explain(served: Served, body: bytes, question: Question) -> bytes:
    served.reader.read(body)  # refuses a bad or oversized search before it fills the memory
    answer = why.explain(
        served.model,
        served.release.schema,
        served.reader,
        parse_json(body),
        feature=question.feature,
        step=question.step,
        ids=question.ids,
        request_bytes=len(body),
    )
    return msgspec.json.encode({"task": served.task, "version": served.version} | answer)
