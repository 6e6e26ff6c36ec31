"""Finding, in the names of a wide table's columns, its grid of features by alternatives."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from choicerank.service.scoring.requests.encoding import level_of
from choicerank.training.tables.draft import names
from choicerank.training.tables.draft.profile import Profile


@dataclass
class Grid:
    pattern: str
    columns: dict[tuple[str, str], str]  # by feature and alternative

    @property
    def alternatives(self) -> list[str]:
        """In the order of the attributes' columns."""
        cells = sorted(self.columns, key=lambda cell: names.is_availability(cell[0]))
        return list(dict.fromkeys(alternative for _, alternative in cells))

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(feature for feature, _ in self.columns))

    @property
    def availability(self) -> str | None:
        return next(filter(names.is_availability, self.features), None)


def find_grid(columns: list[str], choice: Profile) -> Grid | None:
    """`time_car` and `car_time` look alike: the choice's values and known words tell them apart."""
    values = set(choice.levels.values) - {""}

    def fit(grid: Grid) -> tuple[float, int]:
        alternatives = set(map(level_of, grid.alternatives))
        named = len(alternatives & values) / len(alternatives)
        counted = len(alternatives) in (len(values), len(values - {"0"}))
        possible = len(values) <= len(alternatives) + 2 and (named or len(grid.features) > 1)
        known = sum(names.has(feature, names.ATTRIBUTE) for feature in grid.features)
        return possible * (2 * named + counted + min(known, 2) / 2), len(grid.columns)

    grids = [
        grid
        for grid in _grids([name for name in columns if name != choice.name], values)
        if grid.columns
    ]
    return max((grid for grid in grids if fit(grid)[0] >= 1), key=fit, default=None)


def _grids(columns: list[str], values: set[str]) -> list[Grid]:
    named = "|".join(re.escape(value) for value in sorted(values, key=len, reverse=True)[:50])
    splits = {"{feature}{alternative}": r"(?P<f>.*[^\W\d_])(?P<a>\d+)"}
    for mark in "_. -":
        rest, escaped = f"{named}|[^{mark}]+", re.escape(mark)
        splits[f"{{feature}}{mark}{{alternative}}"] = f"(?P<f>.+?){escaped}(?P<a>{rest})"
        splits[f"{{alternative}}{mark}{{feature}}"] = f"(?P<a>{rest}){escaped}(?P<f>.+)"
    grids = []
    for pattern, split in splits.items():
        matches = filter(None, (re.fullmatch(split, name, re.IGNORECASE) for name in columns))
        cells = {(match["f"], match["a"]): match[0] for match in matches}
        grids.append(Grid(pattern, _core(cells)))
    return grids


def _core(cells: dict[tuple[str, str], str]) -> dict[tuple[str, str], str]:
    """The alternatives are those of the widest feature; other names only look like the grid's."""
    by_feature = defaultdict(list)
    for feature, alternative in cells:
        by_feature[feature].append(alternative)
    uses = Counter(alternative for _, alternative in cells)
    widest = max(by_feature.values(), key=lambda each: sum(map(uses.__getitem__, each)), default=[])
    return {cell: name for cell, name in cells.items() if cell[1] in widest and len(widest) > 1}


def codes_of(
    grid: Grid, choice: Profile, columns: dict[str, Profile]
) -> tuple[dict[str, str], bool]:
    """The value of the choice that means each alternative, and whether the table proves it."""
    alternatives = grid.alternatives
    values = sorted(set(choice.levels.values) - {""}, key=lambda value: (len(value), value))
    if len(set(values) & set(map(level_of, alternatives))) >= min(len(values), len(alternatives)):
        return {name: name for name in alternatives}, True
    if len(values) > len(alternatives) and "0" in values:
        values.remove("0")
    # A value cannot mean an alternative that was unavailable when it was given.
    given = choice.levels.expanded()
    possible = {}
    for name in alternatives:
        flags = columns.get(grid.columns.get((grid.availability or "", name), ""))
        refuted = given[flags.counts == 0] if flags and flags.binary else []
        possible[name] = set(values) - set(refuted)
    proven: dict[str, str] = {}
    for name in sorted(alternatives, key=lambda name: len(possible[name])):
        if len(left := possible[name] - set(proven.values())) == 1:
            proven[name] = left.pop()
    spare = iter(value for value in values if value not in proven.values())
    codes = {name: proven.get(name) or next(spare, name) for name in alternatives}
    return codes, len(proven) == len(alternatives) == len(values)
