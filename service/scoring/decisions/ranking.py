"""Probabilities to a ranking."""

from collections.abc import Sequence
from itertools import count

from msgspec import Struct

from choicerank.service.scoring.engine.runtime import Array


class Ranked(Struct, gc=False):
    id: str | int
    rank: int
    probability: float


def ranking(
    ids: Sequence[str | int], probabilities: Array, top_k: int | None = None
) -> list[Ranked]:
    """The likeliest first. Ties keep the listed order."""
    values = probabilities.tolist()
    order = sorted(range(len(values)), key=values.__getitem__, reverse=True)[:top_k]
    return list(map(Ranked, map(ids.__getitem__, order), count(1), map(values.__getitem__, order)))
