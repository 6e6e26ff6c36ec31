"""Reading a body into a pydantic model, with the same errors as `/rank` gives."""

from typing import Any, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.requests.spelling import Spelling

Model = TypeVar("Model", bound=BaseModel)


def json_body(model: type[Model], most_bytes: float = float("inf")) -> Any:
    """A dependency. FastAPI's own would build every offer of a search that the model ignores."""

    async def read(request: Request) -> Model:
        if len(body := await request.body()) > most_bytes:
            raise LimitError(f"at most {most_bytes} bytes", "body")
        try:
            return model.model_validate_json(body, strict=True)
        except ValidationError as error:
            raise _explained(error, model) from None

    return Depends(read)


def _explained(error: ValidationError, model: type[BaseModel]) -> InputError:
    """A misspelt field is both unknown and missing, and the first says more."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    name, *inside = first["loc"] or ["body"]
    if first["type"] == "extra_forbidden":
        Spelling(model.model_fields).check({str(name): None}, "")
    field = str(name)[:80] + "".join(f"[{each}]" for each in inside if isinstance(each, int))
    causes = {
        "missing": "missing",
        "extra_forbidden": f"unknown: the fields are {', '.join(model.model_fields)}",
        "json_invalid": f"not valid JSON: {first['msg'].removeprefix('Invalid JSON: ')}",
    }
    return InputError(
        causes.get(first["type"], first["msg"].replace("Input should", "must")), field
    )
