"""A wide table's choice, and which of its values means which alternative."""

import numpy as np

from choicerank.service.scoring.requests.encoding import level_of
from choicerank.training.tables.draft import names
from choicerank.training.tables.draft.grid import Grid, all_grids, find_grid, suffix_of
from choicerank.training.tables.draft.layout import Layout, toml_value
from choicerank.training.tables.draft.profile import Profile

_MOST_ALTERNATIVES = 200


def wide_layout(
    columns: dict[str, Profile], choices: list[Profile], given: str | None
) -> Layout | None:
    """`choices` are called such. Failing those, the choice holds the ends of the columns' names."""
    for choice in choices:
        if grid := find_grid(list(columns), choice) or _availability_grid(columns, choice):
            return _coded_layout(grid, choice, columns)
    if one_hot := _one_hot_layout(columns, given):
        return one_hot
    texts = [c for c in columns.values() if c.is_text and 1 < c.distinct <= _MOST_ALTERNATIVES]
    grids = {each: find_grid(list(columns), each) for each in ([] if given else texts)}
    found = [
        (grid, each)
        for each, grid in grids.items()
        if grid and len(set(each.values()) & set(map(level_of, grid.alternatives))) > 1
    ]
    if not found:
        return None
    layout = _coded_layout(*found[0], columns)
    if len(found) > 1:
        options = ", ".join(each.name for _, each in found)
        layout.questions["choice"] = f"Which is the choice: {options}?"
    return layout


def _layout(grid: Grid, choice: str, codes: dict[str, str]) -> Layout:
    keys = {
        "layout": "wide",
        "choice": choice,
        "columns": grid.pattern,
        "alternatives": {name: toml_value(code) for name, code in codes.items()},
    }
    if grid.availability is not None:
        keys["available"] = grid.pattern.replace("{feature}", grid.availability)
    own = [name for name in grid.features if name != grid.availability]
    return Layout(keys, own_features=own, grid_columns=list(grid.columns.values()))


def _coded_layout(grid: Grid, choice: Profile, columns: dict[str, Profile]) -> Layout:
    codes, is_proven = _codes_by_name(grid, choice), True
    if not codes:
        codes, is_proven = _codes_by_availability(grid, choice, columns)
    layout = _layout(grid, choice.name, codes)
    if not grid.features[0]:
        layout.keys |= {"columns": "{feature}_{alternative}", "available": "{alternative}"}
    if not is_proven:
        layout.questions["alternatives"] = f"Which value of {choice.name} means which alternative?"
    spare = [each for each in choice.values() if each not in map(level_of, codes.values())]
    if len(spare) == 1:
        layout.keys["none"] = toml_value(spare[0])
        layout.remarks["none"] = "has no columns, so is read as booking nothing"
    elif spare:
        layout.questions["alternatives"] = (
            f"The values {', '.join(spare)} of {choice.name} have no columns. Add those that are "
            "alternatives, and name one that means no booking as `none`."
        )
    return layout


def _one_hot_layout(columns: dict[str, Profile], given: str | None) -> Layout | None:
    """The choice is a feature of the grid that is 1 for one alternative of each row."""
    for grid in sorted(all_grids(list(columns), set()), key=lambda grid: -len(grid.columns)):
        called = (f for f in grid.features if f == given or (not given and names.is_outcome(f)))
        for feature in called:
            flags = [columns[name] for (each, _), name in grid.columns.items() if each == feature]
            if all(each.binary for each in flags) and len(flags) == len(grid.alternatives):
                codes = {name: name for name in grid.alternatives}
                layout = _layout(grid, grid.pattern.replace("{feature}", feature), codes)
                layout.own_features.remove(feature)
                return layout
    return None


def _availability_grid(columns: dict[str, Profile], choice: Profile) -> Grid | None:
    """A table with no features: a 0/1 column for each alternative says if it was on offer."""
    flags = [name for name, each in columns.items() if each.binary and each is not choice]
    if len(flags) != len(choice.values()) or len(flags) < 2:
        return None
    grid = Grid("{feature}{alternative}", {("", name): name for name in flags})
    return grid if all(_possible_codes(grid, choice, columns).values()) else None


def _codes_by_name(grid: Grid, choice: Profile) -> dict[str, str]:
    """Where the values are the alternatives' names, or end in their numbers."""
    values = choice.values()
    by_name = {suffix_of(value): value for value in values} | {value: value for value in values}
    codes = {name: by_name.get(level_of(name)) for name in grid.alternatives}
    found = {name: code for name, code in codes.items() if code}
    # Codes from 0 beside columns from 1 would otherwise match all but one, and wrongly.
    is_shifted = len(found) < len(codes) and len(found) < len(values)
    if (is_shifted and any(map(str.isdecimal, values))) or len(found) < 2:
        return {}
    return {name: name if code in (None, level_of(name)) else code for name, code in codes.items()}


def _possible_codes(
    grid: Grid, choice: Profile, columns: dict[str, Profile]
) -> dict[str, set[str]]:
    """A value cannot mean an alternative that was unavailable when it was given."""
    given, possible = choice.levels.expanded(), {}
    for name in grid.alternatives:
        flags = columns.get(grid.columns.get((str(grid.availability), name), ""))
        refuted = given[flags.counts == 0] if flags and flags.binary else np.array([])
        possible[name] = set(choice.values()) - set(refuted)
    return possible


def _codes_by_availability(
    grid: Grid, choice: Profile, columns: dict[str, Profile]
) -> tuple[dict[str, str], bool]:
    """What is not proven is guessed in the columns' order."""
    alternatives = grid.alternatives
    values = sorted(choice.values(), key=lambda value: (len(value), value))
    if len(values) > len(alternatives) and "0" in values:
        values.remove("0")
    possible, proven = _possible_codes(grid, choice, columns), dict[str, str]()
    for name in sorted(alternatives, key=lambda name: len(possible[name])):
        if len(left := possible[name].intersection(values) - set(proven.values())) == 1:
            proven[name] = left.pop()
    spare = iter(value for value in values if value not in proven.values())
    codes = {name: proven.get(name) or next(spare, name) for name in alternatives}
    return codes, len(proven) == len(alternatives) == len(values)
