"""What a caller should know about a request that could still be ranked."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature

MAX_WARNINGS = 10
_LONGEST_QUOTE = 60


class RequestWarning(Struct, frozen=True):
    """Something odd about a request that could still be ranked."""

    field: Annotated[str, Meta(description="The first place that it applies to.")]
    message: Annotated[str, Meta(description="What is odd, and what was done about it.")]


def impossible_prices(matrix: Array, name: str, limits: PriceLimits) -> list[RequestWarning]:
    places = limits.impossible(matrix).nonzero()[0]
    everywhere = len(places) == len(matrix)
    effect = "prices are ignored" if everywhere else "the offer goes last, with no share"
    message = f"is {matrix[places[0], limits.column]:g}, unlike any price in training, so {effect}"
    return [RequestWarning(f"alternatives[{places[0]}].{name}", message + _others(len(places)))]


def unseen_level(
    feature: Feature, values: Sequence[Any], unknown: Sequence[int], where: str
) -> list[RequestWarning]:
    """`unknown` are the places whose value has no code. A gap is among them, and is no news."""
    places = [at for at in unknown if values[at] not in (None, "")]
    if not places:
        return []
    quote = repr(values[places[0]])[:_LONGEST_QUOTE]
    subject = f"an item of {quote}" if feature.kind == "list" else quote
    message = f"training saw {subject} rarely or never, so it has no effect of its own"
    return [RequestWarning(where.format(places[0]) + feature.name, message + _others(len(places)))]


def _others(count: int) -> str:
    return f" (and likewise for {count - 1} more)" if count > 1 else ""
