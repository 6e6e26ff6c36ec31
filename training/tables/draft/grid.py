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
        return next((f for f in self.features if not f or names.is_availability(f)), None)


def find_grid(columns: list[str], choice: Profile) -> Grid | None:
    """`time_car` and `car_time` look alike: the choice's values and known words tell them apart."""
    values = set(choice.values())

    def fit(grid: Grid) -> tuple[float, int]:
        alternatives = set(map(level_of, grid.alternatives))
        named = len(alternatives & set(map(suffix_of, values)) | alternatives & values)
        counted = len(alternatives) in (len(values), len(values - {"0"}))
        possible = len(values) <= len(alternatives) + 2 and (named or len(grid.features) > 1)
        known = sum(names.has(feature, names.ATTRIBUTE) for feature in grid.features)
        evidence = 2 * named / len(alternatives) + counted + min(known, 2) / 2
        return possible * evidence, len(grid.columns)

    grids = all_grids([name for name in columns if name != choice.name], values)
    return max((grid for grid in grids if fit(grid)[0] >= 1), key=fit, default=None)


def suffix_of(value: str) -> str:
    """`choice2` means the alternative 2."""
    return re.sub(r"^\D+(?=\d+$)", "", value)


def all_grids(columns: list[str], values: set[str]) -> list[Grid]:
    named = "|".join(re.escape(value) for value in sorted(values, key=len, reverse=True)[:50])
    named = named or "(?!)"
    word, capitalised = r".*?(?-i:[a-z])", r"(?-i:[A-Z]).*"
    splits = [
        ("{feature}{alternative}", r"(?P<f>.*[^\W\d_])(?P<a>\d+)"),
        ("{feature}{alternative}", rf"(?P<f>.*?[^\W_])(?P<a>{named})"),
        ("{feature}{alternative}", f"(?P<f>{word})(?P<a>{capitalised})"),
        ("{alternative}{feature}", f"(?P<a>{word})(?P<f>{capitalised})"),
    ]
    for mark in "_. -":
        rest, escaped = f"{named}|[^{mark}]+", re.escape(mark)
        splits += [
            (f"{{feature}}{mark}{{alternative}}", f"(?P<f>.+?){escaped}(?P<a>{rest})"),
            (f"{{alternative}}{mark}{{feature}}", f"(?P<a>{rest}){escaped}(?P<f>.+)"),
        ]
    grids = []
    for pattern, split in splits:
        matches = filter(None, (re.fullmatch(split, name, re.IGNORECASE) for name in columns))
        cells = {(match["f"], match["a"]): match[0] for match in matches}
        grids.append(Grid(pattern, _core(cells)))
    return [grid for grid in grids if grid.columns]


def _core(cells: dict[tuple[str, str], str]) -> dict[tuple[str, str], str]:
    """The alternatives are those of the widest feature; other names only look like the grid's."""
    by_feature = defaultdict(list)
    for feature, alternative in cells:
        by_feature[feature].append(alternative)
    uses = Counter(alternative for _, alternative in cells)
    widest = max(by_feature.values(), key=lambda each: sum(map(uses.__getitem__, each)), default=[])
    return {
        (feature, alternative): name
        for (feature, alternative), name in cells.items()
        if alternative in widest and len(widest) > 1
        # `kids2` beside `price1` and `price2` is no feature of the alternative 2 alone.
        if len(by_feature[feature]) > 1 or not name[-1].isdigit() or name[-2:-1] in "_. -"
    }
