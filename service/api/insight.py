"""`/compare` and `/explain`. They share a thread and a queue that `/rank` never waits for."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from service.api.catalog import Tasks
from service.api.served import Served
from service.scoring import explain as why
from service.scoring.request import explained, parse_json

MAX_MODELS = 16

Options = TypeVar("Options", bound=Struct)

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


def _documented(options: type[Struct]) -> dict[str, Any]:
    return {"x-fields": msgspec.json.schema(options)["$defs"][options.__name__]["properties"]}


@router.post("/compare/{task}", openapi_extra=_documented(Comparison))
async def compare(task: str, request: Request, tasks: Tasks) -> Response:
    """One search through several models: each one's ranking, network time and solver time."""
    live = tasks.get(task)
    search, options = await _read(request, Comparison)
    chosen = [await tasks.pick(live, name) for name in options.models or live.models]
    results = await request.app.state.insight_lane.run(_compare, chosen, search)
    return _json({"task": live.name, "results": results})


@router.post("/explain/{task}", openapi_extra=_documented(Question))
async def explain(task: str, request: Request, tasks: Tasks) -> Response:
    """For each offer: what its features do, its elasticities, and where its share goes without it.

    These are shares among those who book, not demand.
    """
    live = tasks.get(task)
    search, question = await _read(request, Question)
    served = await tasks.pick(live, question.model or request.headers.get("x-model"))
    work = partial(
        why.explain,
        feature=question.feature,
        step=question.step,
        ids=question.ids,
        request_bytes=len(await request.body()),
    )
    answer = await request.app.state.insight_lane.run(
        work, served.model, served.release.schema, served.reader, search
    )
    response = _json({"task": live.name, "version": served.version} | answer)
    response.headers["X-Model"] = served.name
    return response


async def _read(request: Request, options: type[Options]) -> tuple[Any, Options]:
    # Parsed in the lane, so that a full queue refuses a large body before it costs anything.
    search = await request.app.state.insight_lane.run(parse_json, await request.body())
    try:
        return search, msgspec.convert(search, options)
    except msgspec.ValidationError as error:
        raise explained(error) from None


def _compare(chosen: Sequence[Served], search: Any) -> list[dict[str, Any]]:
    # Each release reads the search by its own schema.
    readers = {served.version: served.reader for served in chosen}
    choices = {version: reader.convert(search) for version, reader in readers.items()}
    return [
        {"model": served.name, "version": served.version} | result
        for served in chosen
        for result in why.compare([served.model], choices[served.version])
    ]


def _json(content: dict[str, Any]) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
