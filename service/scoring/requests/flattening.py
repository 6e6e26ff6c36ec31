"""A request whose offers are written as the log's were, made flat and with plain numbers."""

from collections.abc import Sequence
from typing import Any

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.numbers import MINUTES, number_in
from choicerank.service.scoring.sources.computed import WrongShape, field_reader


class Flattener:
    def __init__(self, schema: Schema, extra: Schema | None = None) -> None:
        """`extra` has fields that are no features, and so say nothing of the log."""
        is_nested = schema.id_field != "id" or any(map(_is_nested, schema.features))
        self._own = _Fields(schema.alternatives + (extra.alternatives if extra else ()), is_nested)
        self._shared = _Fields(schema.context, is_nested)
        if schema.id_field != "id":
            read_id = field_reader(schema.id_field)
            self._own.readers["id"] = lambda offer: offer["id"] if "id" in offer else read_id(offer)

    def __bool__(self) -> bool:
        return any(each.readers or each.units for each in (self._own, self._shared))

    def flatten(self, request: Any) -> None:
        """In place. Whatever is not of a request's shape is left for the decoder to refuse."""
        if type(request) is not dict:
            return
        self._shared.add_to(request.get("context"), "context")
        for part in "alternatives", "history":
            offers = request.get(part)
            for at, offer in enumerate(offers if type(offers) is list else ()):
                self._own.add_to(offer, part, at)


class _Fields:
    """Of an offer, or of the context. `units` has each number that may come as text."""

    def __init__(self, features: Sequence[Feature], of_a_nested_log: bool) -> None:
        self.readers = {
            f.name: field_reader(f.name, f.expression) for f in features if _is_nested(f)
        }
        self.units = {
            each.name: each.unit
            for each in features
            if each.kind == "numeric" and (of_a_nested_log or each.unit == MINUTES)
        }

    def add_to(self, record: Any, part: str, at: int = -1) -> None:
        if type(record) is not dict:
            return
        readers = self.readers.items()
        try:
            record |= {name: value for name, read in readers if (value := read(record)) is not None}
        except WrongShape as error:
            place = part if at < 0 else f"{part}[{at}]"
            raise InputError(error.cause, f"{place}.{error.field}") from None
        for name, unit in self.units.items():
            if type(text := record.get(name)) is str:
                record[name] = number_in(text, unit)


def _is_nested(feature: Feature) -> bool:
    return bool(feature.expression) or "." in feature.name
