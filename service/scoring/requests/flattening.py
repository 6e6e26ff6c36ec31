"""A request whose offers are nested as the log's were, made flat."""

from collections.abc import Iterable
from typing import Any

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.sources.computed import (
    FieldReader,
    WrongShape,
    field_reader,
)


class Flattener:
    def __init__(self, schema: Schema) -> None:
        self._own, self._shared = _readers(schema.alternatives), _readers(schema.context)
        if schema.id_field != "id":
            read_id = field_reader(schema.id_field)
            self._own["id"] = lambda offer: offer["id"] if "id" in offer else read_id(offer)

    def __bool__(self) -> bool:
        return bool(self._own or self._shared)

    def flatten(self, request: Any) -> None:
        """In place. Whatever is not of a request's shape is left for the decoder to refuse."""
        if type(request) is not dict:
            return
        _add_fields(request.get("context"), self._shared, "context")
        for part in "alternatives", "history":
            offers = request.get(part)
            for at, offer in enumerate(offers if type(offers) is list else ()):
                _add_fields(offer, self._own, part, at)


def _readers(features: Iterable[Feature]) -> dict[str, FieldReader]:
    nested = (each for each in features if each.expression or "." in each.name)
    return {each.name: field_reader(each.name, each.expression) for each in nested}


def _add_fields(record: Any, readers: dict[str, FieldReader], part: str, at: int = -1) -> None:
    if type(record) is not dict:
        return
    try:
        record |= {
            name: value for name, read in readers.items() if (value := read(record)) is not None
        }
    except WrongShape as error:
        place = part if at < 0 else f"{part}[{at}]"
        raise InputError(error.cause, f"{place}.{error.field}") from None
