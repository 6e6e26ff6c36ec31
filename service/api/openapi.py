"""The OpenAPI document, made from the live releases so that it shows each task's real fields."""

from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.openapi.utils import get_openapi

from choicerank.service.api.catalog import Catalog, LiveTask
from choicerank.service.api.errors import Problem
from choicerank.service.api.rank import Answer
from choicerank.service.experiments.events.records import Feedback
from choicerank.service.scoring.requests.example import example_request

Json = dict[str, Any]

ASSETS = "static-offline-docs"

_HEADERS = {
    "X-Model": "Score with this model, such as `hnet` or `hnet@3`, outside any experiment.",
    "X-User-Id": "Keeps a user in one arm of the running experiment.",
}
_PROBLEMS = {
    "404": "There is no such task or model.",
    "413": "The body has too many bytes or alternatives.",
    "422": "A field is missing or wrong.",
    "503": "Try again after `Retry-After` seconds.",
    "default": "Any other error.",
}

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def docs() -> Response:
    """Every address here and in the document is relative, so a proxy may add a path prefix."""
    return get_swagger_ui_html(
        title="choicerank",
        openapi_url="openapi.json",
        swagger_js_url=f"{ASSETS}/swagger-ui-bundle.js",
        swagger_css_url=f"{ASSETS}/swagger-ui.css",
        swagger_favicon_url=f"{ASSETS}/favicon.png",
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )


def document(app: FastAPI, catalog: Catalog, *, keyed: bool) -> Json:
    whole = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas: Json = {}
    paths: Json = {}
    problem = _content(_schema(Problem, schemas))
    problems = {status: {"description": text} | problem for status, text in _PROBLEMS.items()}
    for path, item in whole["paths"].items():
        if "post" not in item:
            paths[path] = item
            continue
        operation = item["post"]
        operation["responses"] |= problems
        if path == "/feedback":
            operation["requestBody"] = _content(_schema(Feedback, schemas)) | {"required": True}
            paths[path] = item
            continue
        if path.startswith("/rank"):
            operation["responses"]["200"] |= _content(_schema(Answer, schemas))
            operation["parameters"] = [
                {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
                for name, text in _HEADERS.items()
            ]
        for task, live in catalog.live.items():
            if "{task}" in path or task == catalog.default_task:
                paths[path.format(task=task)] = {"post": _for_task(operation, live, schemas)}
    whole |= {"servers": [{"url": "."}], "paths": paths, "components": {"schemas": schemas}}
    if keyed:
        whole["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        whole["security"] = [{"key": []}]
    return whole


def _for_task(operation: Json, live: LiveTask, schemas: Json) -> Json:
    reader = live.default.reader
    _schema(reader.request_type, schemas, prefix=f"{live.name}.")
    request = schemas.pop(f"{live.name}.{reader.request_type.__name__}")
    request["properties"] |= operation.get("x-fields", {})
    body = _content(request, example=example_request(live.release))
    return {key: value for key, value in operation.items() if key != "x-fields"} | {
        "operationId": f"{operation['operationId']}_{live.name}",
        "tags": [live.name],
        "parameters": [each for each in operation.get("parameters", ()) if each["in"] != "path"],
        "requestBody": body | {"required": True},
    }


def _schema(kind: type, schemas: Json, prefix: str = "") -> Json:
    """A reference to the type, whose parts are added to `schemas`."""
    template = f"#/components/schemas/{prefix}{{name}}"
    (reference,), parts = msgspec.json.schema_components([kind], ref_template=template)
    schemas |= {prefix + name: part for name, part in parts.items()}
    return reference


def _content(schema: Json, **more: Any) -> Json:
    return {"content": {"application/json": {"schema": schema, **more}}}
