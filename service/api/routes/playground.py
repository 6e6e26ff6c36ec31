"""The playground at `/`: its static files, and the description of the tasks that it draws."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

from choicerank.service.api.registry.registry import LiveTask, Tasks
from choicerank.service.scoring.errors import NotFoundError
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.example import example_request
from choicerank.service.scoring.requests.flattening import Flattener

_STATIC = Path(__file__).parents[1] / "playground"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_LEVELS_SUGGESTED = 100

router = APIRouter(include_in_schema=False)


@router.get("/")
async def index() -> Response:
    return await static("index.html")


@router.get("/playground/tasks")
async def describe(tasks: Tasks) -> dict[str, Any]:
    return {"default_task": tasks.default_task, "tasks": list(map(_task, tasks.live.values()))}


@router.get("/playground/{name}")
async def static(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError("the playground has no such file")
    path = _FILES[name]
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_TYPES[path.suffix])


def _task(live: LiveTask) -> dict[str, Any]:
    reader = live.default.reader
    source, example = reader.history_source, example_request(live.release)
    Flattener(reader.schema).flatten(example)
    example["alternatives"] = [
        {name: value for name, value in offer.items() if not _is_nested(value)}
        for offer in example["alternatives"]
    ]
    return {
        "name": live.name,
        "version": live.release.version,
        "source": live.release.manifest.source,
        "models": list(live.models),
        "default_model": live.default.name,
        "price": live.release.schema.price,
        "example": example,
        "takes_bookings": bool(source and source.takes_bookings),
        "fields": {
            "context": list(map(_field, reader.schema.context)),
            "alternatives": list(map(_field, reader.schema.alternatives)),
            "history": source and list(map(_field, source.history_fields())),
        },
    }


def _is_nested(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_is_nested, value)))


def _field(feature: Feature) -> dict[str, Any]:
    return {
        "name": feature.name,
        "kind": feature.kind,
        "optional": feature.optional,
        "levels": feature.levels[:_LEVELS_SUGGESTED],
        "separator": feature.separator,
        "period": feature.period,
        "unit": feature.unit,
        "range": feature.summary and (feature.summary.minimum, feature.summary.maximum),
        "whole": feature.summary and feature.summary.whole,
        "typical": feature.summary and feature.summary.median,
    }
