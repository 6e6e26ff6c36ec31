"""What a source is: a maker of features that a request does not carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import Raw, Struct

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema


class Files(Protocol):
    """Those of a release."""

    def read(self, name: str) -> bytes: ...

    def mapped(self, name: str) -> Array: ...


@dataclass(slots=True)
class Search:
    ids: Sequence[str | int]
    matrix: Array  # with the columns that were sent filled in
    request: Any  # decoded
    body: bytes
    logged: Raw | Struct  # what the event log may keep of it


class Source:
    """It is built from a release's schema, which lists its features as derived, and files."""

    takes_bookings = False  # whether the service's own memory of a user can be its history

    def __init__(self, schema: Schema, files: Files) -> None:
        pass

    def derive(self, search: Search) -> None:
        """Fill this source's columns of the matrix."""
        raise NotImplementedError

    def inputs(self) -> Schema:
        """The fields that it needs in a request, besides the features that are sent."""
        return Schema(alternatives=())

    def history_fields(self) -> Sequence[Feature]:
        """Those of each entry of a request's `history`; none if it reads no history."""
        return ()

    def history_type(self, *, exact: bool) -> Any:
        """What `history` is decoded as. An exact type refuses the fields that it does not know."""
        raise NotImplementedError


def derived_number(name: str, **more: Any) -> Feature:
    return Feature(name=name, kind="numeric", derived=True, **more)
