"""Fields of nested records: reached by a dotted name, or computed by a JMESPath expression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.visitor import TreeInterpreter

from choicerank.service.scoring.errors import InputError

Record = dict[str, Any]
FieldReader = Callable[[Record], Any]  # gives None where the field is missing

_JSON_TYPES = {list: "an array", str: "text", bool: "true or false"}


class WrongShape(Exception):
    """The caller knows which record it was, and adds that to `field`."""

    def __init__(self, field: str, cause: str) -> None:
        self.field, self.cause = field, cause


def field_reader(name: str, expression: str | None = None) -> FieldReader:
    """A record that is flat already may hold the field under its whole name."""
    return _computed(name, expression) if expression else _dotted(name)


def _dotted(name: str) -> FieldReader:
    parts = name.split(".")
    steps = [(part, ".".join(parts[:depth])) for depth, part in enumerate(parts)]

    def read(record: Record) -> Any:
        if name in record:
            return record[name]
        value: Any = record
        for step, parent in steps:
            if type(value) is not dict:
                found = _JSON_TYPES.get(type(value), "a number")
                raise WrongShape(parent, f"expected an object, got {found}")
            if (value := value.get(step)) is None:
                break
        return value

    return read


def _computed(name: str, expression: str) -> FieldReader:
    try:
        # `search` would build an interpreter for each offer, which costs as much as running it.
        search = partial(TreeInterpreter().visit, jmespath.compile(expression).parsed)
    except (JMESPathError, RecursionError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"is not JMESPath: {cause}", f"alternatives.computed.{name}") from None

    def read(record: Record) -> Any:
        try:
            value = search(record)
        except (JMESPathError, TypeError, ValueError) as error:
            is_absent = isinstance(error, JMESPathTypeError) and error.current_value is None
            if not is_absent and type(record.get(name)) not in (int, float):
                raise WrongShape(name, f"cannot compute {expression}: {error!s:.200}") from None
            value = None
        return record.get(name) if value is None else value

    return read
