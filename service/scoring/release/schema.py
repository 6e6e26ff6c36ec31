"""The fields that a release reads, and where they sit in its input matrix.

A choice set is one float64 matrix with a row for each alternative: its own features in order,
then the context's, repeated on every row. Derived features come last in both parts.
"""

from collections.abc import Container
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

Kind = Literal["numeric", "categorical", "date", "list", "item"]
Direction = Literal["increasing", "decreasing"]


class Summary(Struct, frozen=True):
    """A column's training values, for examples and for noticing drift."""

    minimum: float
    low: float  # first quartile
    median: float
    high: float  # third quartile
    maximum: float
    whole: bool  # every value was an integer


class Feature(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    kind: Kind
    optional: bool = False
    derived: bool = False  # by a source, so callers do not send it
    levels: tuple[str, ...] = ()  # of a category or list, normalised, most frequent first
    separator: str = "|"  # of a list
    summary: Summary | None = None  # of a number or date
    period: float | None = None
    monotone: Direction | None = None
    is_id: bool = False  # an item that is the offer's id, so callers do not send it twice
    unit: str | None = None
    expression: str | None = None  # JMESPath, which computes it from a nested offer

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "list" else 1


class Schema(Struct, frozen=True, kw_only=True, omit_defaults=True):
    alternatives: tuple[Feature, ...]
    context: tuple[Feature, ...] = ()
    price: str | None = None  # the numeric feature of alternatives that has this role
    id_field: str = "id"  # what the log calls an offer's id, if it is nested
    example: dict[str, Any] | None = None  # a request that the spec gave

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.alternatives + self.context

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def sent(self) -> Self:
        """The features that callers send."""
        return self.only({each.name for each in self.features if not (each.derived or each.is_id)})

    def extended(self, more: "Schema") -> Self:
        return replace(
            self,
            alternatives=self.alternatives + more.alternatives,
            context=self.context + more.context,
        )

    def column(self, name: str) -> int:
        return self.columns()[name].start

    def only(self, names: Container[str]) -> Self:
        own = tuple(each for each in self.alternatives if each.name in names)
        shared = tuple(each for each in self.context if each.name in names)
        return replace(self, alternatives=own, context=shared)

    def columns(self) -> dict[str, range]:
        """The matrix columns of each feature."""
        columns, start = {}, 0
        for feature in self.features:
            columns[feature.name] = range(start, start + feature.width)
            start += feature.width
        return columns
