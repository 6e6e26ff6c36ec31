"""A flag for where an offer has the context's own level, such as a traveller's loyalty airline."""

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.sources.base import Files, Search, Source, derived_number

_MOST_MATCHES = 16
_SMALLEST_ID = 30  # codes 1, 2, 3 are shared by categories that have nothing else in common


class Matches(Source):
    def __init__(self, schema: Schema, files: Files | None = None) -> None:
        self._flags = [
            (schema.column(shared.name), _targets(own, shared, schema), schema.column(name))
            for name, (own, shared) in _pairs(schema).items()
        ]

    @staticmethod
    def features(schema: Schema) -> Schema:
        return Schema(alternatives=tuple(map(derived_number, _pairs(schema))))

    def derive(self, search: Search) -> None:
        self.fill(search.matrix)

    def fill(self, matrix: Array) -> None:
        for flag in self._flags:
            _flag(matrix, *flag)


def _pairs(schema: Schema) -> dict[str, tuple[Feature, Feature]]:
    pairs = [
        (own, shared)
        for own in schema.alternatives
        for shared in schema.context
        if shared.kind == "categorical" and _share_levels(own, shared)
    ]
    return {f"{a.name} matches {b.name}": (a, b) for a, b in pairs[:_MOST_MATCHES]}


def _share_levels(own: Feature, shared: Feature) -> bool:
    ours, theirs = set(own.levels) - {""}, set(shared.levels) - {""}
    common = ours & theirs
    is_telling = any(
        not each.isdecimal() or len(each) > 9 or int(each) >= _SMALLEST_ID for each in common
    )
    is_yes_or_no = common <= {"yes", "no", "y", "n"}
    return (
        is_telling and not is_yes_or_no and len(common) >= max(2, min(len(ours), len(theirs)) / 2)
    )


def _targets(own: Feature, shared: Feature, schema: Schema) -> Array:
    """For each code of the context: the offer's column to look at, and its value in a match."""
    first, places = schema.column(own.name), {level: at for at, level in enumerate(own.levels)}
    targets = np.tile([first, -1], (1 + len(shared.levels), 1))
    for code, level in enumerate(shared.levels, start=1):
        if level and level in places:
            at = places[level]
            targets[code] = (first + at, 1) if own.kind == "list" else (first, at + 1)
    return targets


@kernel
def _flag(matrix: Array, shared: int, targets: Array, flag: int) -> None:
    for row in matrix:
        column, value = targets[int(row[shared])]
        row[flag] = row[column] == value
