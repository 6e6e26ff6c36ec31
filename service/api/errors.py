"""Errors as HTTP answers, all of one shape."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from choicerank.service.api.logs import log
from choicerank.service.experiments.events.records import EventLogError
from choicerank.service.scoring.errors import InputError, LimitError, NotFoundError, ReleaseError


class Problem(Struct):
    """What went wrong, and in which field if it was the request's fault."""

    error: Annotated[str, Meta(description="The cause, in words.")]
    field: Annotated[str | None, Meta(description="Such as alternatives[1].price.")]
    request_id: Annotated[str | None, Meta(description="Under which the server logged it.")]


class Unavailable(HTTPException):
    def __init__(self, cause: str = "the server is past its capacity") -> None:
        super().__init__(503, f"{cause}; try again shortly", {"Retry-After": "1"})


def error_response(error: Exception, request_id: str) -> Response:
    message = str(error)
    headers: Mapping[str, str] = {}
    match error:
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers or {}
        case LimitError():
            status = 413
        case InputError():
            status = 422
        case NotFoundError():
            status = 404
        case ReleaseError():  # it was logged when it failed to load, with paths that stay private
            status, message = 503, "this release cannot be loaded; the server's log says why"
        case EventLogError():
            log.warning(message, extra={"request_id": request_id})
            return error_response(Unavailable("the event log is unavailable"), request_id)
        case _:
            status, message = 500, "the server failed; its log has the cause under this request id"
            log.error("a request failed", exc_info=error, extra={"request_id": request_id})
    body = msgspec.json.encode(Problem(message, getattr(error, "field", None), request_id))
    return Response(body, status, headers, "application/json")
