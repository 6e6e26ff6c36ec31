"""From a table to a draft: first its layout and keys, then each other column."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import DEMO
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.grouping import Grouping
from choicerank.training.spec import Alternatives, Data, Dialect, Spec, load_spec
from choicerank.training.tables.draft import long, names
from choicerank.training.tables.draft.columns import Described, describe
from choicerank.training.tables.draft.grid import Grid, codes_of, find_grid
from choicerank.training.tables.draft.profile import Profile, profiles
from choicerank.training.tables.draft.text import Draft
from choicerank.training.tables.files import open_table
from choicerank.training.tables.table import Table
from choicerank.training.tables.wide import ALTERNATIVE, WideTable

_SECTION_KEYS = {"numeric": "numeric", "categorical": "categorical", "date": "dates"}


def draft_spec(
    path: Path,
    dialect: Dialect,
    *,
    task: str | None = None,
    set_id: str | None = None,
    choice: str | None = None,
) -> Draft:
    table = open_table(path, dialect)
    if not len(table):
        raise InputError(f"{table.title} has no rows")
    columns = profiles(table)
    given = [columns.get(table.spelling(name)) if name else None for name in (set_id, choice)]
    keys, grid, sure = _layout(table, columns, *given)
    data = Data(**msgspec.to_builtins(dialect), **keys)
    own = [name for name in grid.features if name != grid.availability] if grid else []
    taken = {keys.get(key) for key in ("set_id", "choice", "position", "group", "available")}
    rest = [name for name in table.names if name and name not in taken]
    if grid:
        rest = [*own, ALTERNATIVE, *(name for name in rest if name not in grid.columns.values())]
        table = WideTable(table, data, own)
    rows = Grouping(table, data, labelled=False)

    draft = Draft(Spec(task=task or _task_name(path), data=data, alternatives=Alternatives()))
    features = {}
    for name in dict.fromkeys(rest):
        described = describe(name, rows, name in own)
        if isinstance(described, str):
            draft.left_out[name] = described
        else:
            features[name] = described
    _fill(draft, features)
    moments = [name for name in draft.spec.context.dates if names.is_moment(name)]
    if moments:
        draft.suggested["time"] = moments[0]
    if not sure:
        draft.suggested["alternatives"] = data.alternatives
        draft.to_do.append(
            f"The table does not say which value of {data.choice} means which alternative. "
            "Check the guess under [data], then remove the # before it."
        )
    try:
        choices = Choices(draft.spec, Grouping(table, data, labelled=True), True, None)
        for name, why in choices.find_leaks(np.arange(len(choices))).items():
            draft.left_out[name] = f"it gives the choice away: {why}"
    except InputError as error:
        draft.to_do += [str(error)] if sure else []
    for name in filter(names.is_outcome, features):
        draft.left_out.setdefault(name, "by its name, it follows from the choice")
    _fill(draft, {name: each for name, each in features.items() if name not in draft.left_out})
    return draft


def _layout(
    table: Table, columns: dict[str, Profile], set_id: Profile | None, choice: Profile | None
) -> tuple[dict[str, Any], Grid | None, bool]:
    """The keys of [data], the grid if the table is wide, and whether the keys are certain."""
    every = list(columns.values())
    pair = long.set_and_choice(every, set_id, choice)
    # Two alternatives coded 0 and 1 look like a long table's choice, but for the sets.
    if not (pair and pair[1].binary and long.single_choice_share(*pair) > 0.5):
        for each in [choice] if choice else long.named_outcomes(every):
            if grid := find_grid(table.names, each):
                return _wide_layout(grid, each, columns, set_id)
    if not pair:
        raise InputError(
            f"cannot tell which columns of {table.title} say what was shown together and what was "
            "chosen: name them with --set-id and --choice"
        )
    keys = {"set_id": pair[0].name, "choice": pair[1].name}
    return keys | long.other_keys(every, *pair), None, True


def _wide_layout(
    grid: Grid, choice: Profile, columns: dict[str, Profile], set_id: Profile | None
) -> tuple[dict[str, Any], Grid, bool]:
    codes, sure = codes_of(grid, choice, columns)
    keys: dict[str, Any] = {"layout": "wide", "choice": choice.name, "columns": grid.pattern}
    keys["alternatives"] = {
        name: int(code) if re.fullmatch(r"0|[1-9][0-9]?", code) else code
        for name, code in codes.items()
    }
    if grid.availability:
        keys["available"] = grid.pattern.replace("{feature}", grid.availability)
    rows = len(choice.levels.codes)
    for name, column in reversed(columns.items()):
        if name in grid.columns.values() or column is choice:
            continue
        if column is set_id or (names.is_key(name) and column.complete and column.distinct == rows):
            keys["set_id"] = (set_id or column).name
        elif (names.is_person(name) or names.words(name) == ["id"]) and long.is_group(column, rows):
            keys["group"] = name
    return keys, grid, sure


def _fill(draft: Draft, features: dict[str, Described]) -> None:
    sections: dict[str, dict[str, Any]] = {"alternatives": {}, "context": {}}
    for name, (feature, shared) in features.items():
        section = sections["context" if shared else "alternatives"]
        if feature.kind == "list":
            section.setdefault("lists", {})[name] = feature.separator
        else:
            section.setdefault(_SECTION_KEYS[feature.kind], []).append(name)
        for key, value in ("cyclic", feature.period), ("monotone", feature.monotone):
            if value:
                section.setdefault(key, {})[name] = value
    if not sections["alternatives"]:
        raise InputError("no usable column differs between the alternatives of a set")
    draft.spec = load_spec(draft.spec.to_dict() | sections)


def _task_name(path: Path) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", path.name.lower().partition(".")[0]))[:64]
    return name if name not in ("", DEMO) else "choices"
