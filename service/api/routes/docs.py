"""The OpenAPI document, made from the live releases so that it shows each task's real fields."""

from contextlib import suppress
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.openapi.utils import get_openapi

from choicerank.service.api.errors import Problem
from choicerank.service.api.registry.registry import LiveTask, Registry
from choicerank.service.api.routes.explain import Question, compared, explained
from choicerank.service.api.routes.rank import Answer
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.example import example_request
from choicerank.service.scoring.requests.parsing import to_json

Json = dict[str, Any]

ASSETS = "static-offline-docs"

_HEADERS = {
    "X-Model": "Score with this model, such as `hnet` or `hnet@3`, outside any experiment.",
    "X-User-Id": "Keeps a user in one arm of an experiment, and finds their remembered bookings.",
}
# What each status means, and an example of its cause and field.
_PROBLEMS = {
    "401": ("The server has API keys, and none was sent.", "send an API key", None),
    "404": ("There is no such task or model.", "flights@3 has no model 'hnett'", None),
    "409": ("The server keeps no event log.", "start it with --events", None),
    "413": ("The body is too large.", "alternatives: at most 2000, not 2400", "alternatives"),
    "422": ("A field is missing or wrong.", "top_k: expected int >= 1", "top_k"),
    "503": ("Try again after `Retry-After` seconds.", "the server is past its capacity", None),
    "default": ("Any other error.", "the server failed", None),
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


def document(app: FastAPI, registry: Registry, *, keyed: bool) -> Json:
    whole = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas, routes = whole["components"]["schemas"], whole["paths"]
    for name in "HTTPValidationError", "ValidationError":  # every error here is a Problem
        schemas.pop(name, None)
    paths: Json = {}
    searches = {"/rank": _rank_operation(schemas)}
    searches |= {path: routes.pop(f"{path}/{{task}}")["post"] for path in ("/compare", "/explain")}
    for task, live in registry.live.items():
        for path, operation in searches.items():
            paths[f"{path}/{task}"] = {"post": _for_task(path, operation, live, schemas)}
        if task == registry.default_task:
            paths["/rank"] = {"post": paths[f"/rank/{task}"]["post"] | {"operationId": "rank"}}
    feedback = routes["/feedback"]["post"]
    feedback["requestBody"] = _content(feedback.pop("x-body")) | {"required": True}
    feedback["responses"] |= _problems(schemas, but="404")
    for path in "/models", "/metrics":
        routes[path]["get"]["responses"] |= {"401": _problems(schemas, but="")["401"]}
    whole |= {"servers": [{"url": "."}], "paths": paths | routes}
    if keyed:
        whole["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        whole["security"] = [{"key": []}]
    return whole


def _rank_operation(schemas: Json) -> Json:
    return {
        "summary": "Rank",
        "description": "Orders the alternatives by their probability of being chosen.",
        "responses": {"200": {"description": "The page."} | _content(_schema(Answer, schemas))},
        "parameters": [
            {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
            for name, text in _HEADERS.items()
        ],
    }


def _for_task(path: str, operation: Json, live: LiveTask, schemas: Json) -> Json:
    request_type, example = live.default.reader.request_type, example_request(live.release)
    _schema(request_type, schemas, prefix=f"{live.name}.")
    request = schemas.pop(f"{live.name}.{request_type.__name__}")
    request["properties"] |= operation.get("x-fields", {})
    request["title"] = f"{live.name}.{path[1:].title()}Request"
    answered = operation["responses"]["200"]
    schema = answered["content"]["application/json"]["schema"]
    with suppress(InputError):  # the example is past this server's limits
        answered = answered | _content(schema, example=_real_answer(path, live, to_json(example)))
    return {key: value for key, value in operation.items() if key != "x-fields"} | {
        "operationId": f"{path[1:]}_{live.name}",
        "tags": [live.name],
        "x-price": live.release.schema.price,
        "parameters": [each for each in operation.get("parameters", ()) if each["in"] != "path"],
        "requestBody": _content(request, example=example) | {"required": True},
        "responses": {"200": answered} | _problems(schemas, but="409"),
    }


def _real_answer(path: str, live: LiveTask, body: bytes) -> Json:
    scorer = live.default
    if path == "/explain":
        return dict(msgspec.json.decode(explained(scorer, body, None, Question.model_validate({}))))
    answer: Json = msgspec.json.decode(compared([scorer], body, None, live.state))
    if path == "/compare":
        return answer
    labels = {"request_id": "5f0c9a", "task": live.name, "variant": None, "policy": None}
    return labels | {k: v for k, v in answer["results"][0].items() if k in Answer.__struct_fields__}


def _problems(schemas: Json, *, but: str) -> Json:
    problem = _schema(Problem, schemas)
    return {
        status: {"description": text}
        | _content(problem, example={"error": error, "field": field, "request_id": "9b1d4e"})
        for status, (text, error, field) in _PROBLEMS.items()
        if status != but
    }


def _schema(kind: type, schemas: Json, prefix: str = "") -> Json:
    """A reference to the type, whose parts are added to `schemas`, each with a title of its own."""
    template = f"#/components/schemas/{prefix}{{name}}"
    (reference,), parts = msgspec.json.schema_components([kind], ref_template=template)
    schemas |= {prefix + name: part | {"title": prefix + name} for name, part in parts.items()}
    return reference


def _content(schema: Json, **more: Any) -> Json:
    return {"content": {"application/json": {"schema": schema, **more}}}
