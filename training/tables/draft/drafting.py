"""From a table to a draft: first its layout and keys, then each other column."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.spec import Outcomes
from choicerank.service.scoring.release.store import DEMO
from choicerank.service.scoring.sources.computed import field_reader
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.grouping import Grouping
from choicerank.training.spec import Alternatives, Context, Data, Dialect, Spec
from choicerank.training.spec.checks import check_spec
from choicerank.training.tables.draft import long, names, nested, roles
from choicerank.training.tables.draft.columns import Described, describe
from choicerank.training.tables.draft.layout import Layout
from choicerank.training.tables.draft.profile import Profile, Sets, profiles
from choicerank.training.tables.draft.text import Draft
from choicerank.training.tables.draft.wide import wide_layout
from choicerank.training.tables.files import open_table, records_of
from choicerank.training.tables.nested import unnested
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table
from choicerank.training.tables.wide import ALTERNATIVE, WideTable

_SECTION_KEYS = {"numeric": "numeric", "categorical": "categorical", "date": "dates"}
_ROLES = "choice", "clicks", "position", "group", "user", "time", "weight", "available"
_SEARCHES_SURVEYED, _SEARCHES_READ = 500, 4000  # of a nested log


def draft_spec(
    path: Path,
    dialect: Dialect,
    *,
    task: str | None = None,
    set_id: Sequence[str] = (),
    choice: str | None = None,
    outcomes: Path | None = None,
) -> Draft:
    table, offers, computed = _open(path, dialect)
    if not len(table):
        raise InputError(f"{table.title} has no rows")
    columns, joined = profiles(table), None
    if outcomes:
        layout, joined = _layout_with_outcomes(columns, outcomes, dialect)
    else:
        layout = _layout(table, columns, set_id, choice)
    data = Data(**msgspec.to_builtins(dialect), **layout.keys, offers=offers)
    spec = Spec(
        task=task or _task_name(path), data=data, outcomes=joined, alternatives=Alternatives()
    )
    draft = Draft(spec, layout, notes=list(table.notes))

    taken = {*data.set_columns, *(getattr(data, role) for role in _ROLES), *layout.grid_columns}
    rest = [name for name in table.names if name and name not in taken]
    if data.layout == "wide":
        rest = [*layout.own_features, ALTERNATIVE, *rest]
        table = WideTable(table, data, layout.own_features)
    features = _features(draft, Grouping(table, data, labelled=False), rest, computed)
    draft.spec = _with_features(spec, features, computed)
    _try_out(draft, table)
    kept = {name: each for name, each in features.items() if name not in draft.left_out}
    draft.spec = _with_features(spec, kept, computed)
    return draft


def _open(path: Path, dialect: Dialect) -> tuple[Table, str | None, dict[str, str]]:
    """The table; and if it is a nested log, its array of offers and their computed fields."""
    searches = [record for _, record in islice(records_of(path, dialect), _SEARCHES_SURVEYED)]
    if not (name := nested.offers_field(searches)):
        return open_table(path, dialect), None, {}
    arrays = (each for each in map(field_reader(name), searches) if isinstance(each, list))
    offers = [offer for each in arrays for offer in each if isinstance(offer, dict)]
    computed = nested.computed_fields(offers)
    table = unnested(
        path.name,
        islice(records_of(path, dialect), _SEARCHES_READ),
        Notation(dialect),
        offers=name,
        search_fields=nested.plain_fields(searches),
        offer_fields=dict.fromkeys(nested.plain_fields(offers)) | computed,
    )
    return table, name, computed


def _layout(
    table: Table, columns: dict[str, Profile], set_id: Sequence[str], choice: str | None
) -> Layout:
    """The readings with the firmest evidence are tried first."""
    every = list(columns.values())
    given_sets = [_given(table, columns, name) for name in set_id]
    candidates = [Sets(*given_sets)] if given_sets else long.set_candidates(every)
    called = [each for each in every if names.outcome_rank(each.name) is not None]
    called.sort(key=lambda each: names.outcome_rank(each.name) or 0)
    if choice:
        called = [_given(table, columns, choice)] if choice in table else []

    # A click that is one to a set must not stand in for a booking that is not.
    found = long.proven_layout(candidates, called[:1], every, named=True)
    if not found and (layout := wide_layout(columns, called, choice)):
        return _with_wide_roles(layout, every, given_sets)
    if choice and not called:
        table.column(choice)  # refuses, with a suggestion
    if not found and called:
        found = long.stated_layout(candidates, called[0].name, every, given=bool(set_id))
    if not found and not choice:
        found = long.proven_layout(candidates, every, every, named=False)
    if not found:
        raise InputError(_cannot_tell(table, set_id, called))
    return _with_long_roles(*found, every)


def _layout_with_outcomes(
    columns: dict[str, Profile], path: Path, dialect: Dialect
) -> tuple[Layout, Outcomes]:
    every, table = list(columns.values()), open_table(path, Dialect(encoding=dialect.encoding))
    keys, sets, ids = nested.outcome_keys(list(profiles(table).values()), every, table.title)
    layout = Layout({"set_id": sets.columns[0].name, "alternative_id": ids.name, "choice": None})
    outcomes = msgspec.convert(keys | {"path": str(path), "encoding": dialect.encoding}, Outcomes)
    return _with_long_roles(layout, sets, every), outcomes


def _given(table: Table, columns: dict[str, Profile], name: str) -> Profile:
    if (spelling := table.spelling(name)) not in columns:
        raise InputError(f"{table.title}: {spelling} holds lists, but single values are needed")
    return columns[spelling]


def _cannot_tell(table: Table, set_id: Sequence[str], called: list[Profile]) -> str:
    if called:
        return (
            f"no column of {table.title} cuts the rows into sets with about one choice in "
            f"{called[0].name} each, and its columns' names form no grid such as price_car, "
            "price_bus. Name what was shown together with --set-id"
        )
    return (
        f"cannot tell which column of {table.title} says what was chosen. Name it with --choice"
        + ("" if set_id else ", and what was shown together with --set-id")
        + ". If bookings are in a second table, name that with --outcomes"
    )


def _with_long_roles(layout: Layout, sets: Sets, columns: list[Profile]) -> Layout:
    roles.add_roles_within_sets(layout, sets, columns)
    whole_id = layout.keys["set_id"], layout.keys["choice"]
    shared = [each for each in columns if sets.shares(each) and each.name not in whole_id]
    roles.add_roles_of_sets(layout, shared, len(sets.sizes))
    return layout


def _with_wide_roles(layout: Layout, columns: list[Profile], set_id: list[Profile]) -> Layout:
    taken = {*layout.grid_columns, layout.keys["choice"]}
    rest, size = [each for each in columns if each.name not in taken], len(columns[0].levels.codes)
    keys = [c for c in rest if names.is_key(c.name) and c.complete and c.distinct == size]
    if ids := [each.name for each in set_id or keys[:1]]:
        layout.keys["set_id"] = ids if len(ids) > 1 else ids[0]
    roles.add_roles_of_sets(layout, rest, size)
    return layout


def _features(
    draft: Draft, rows: Grouping, columns: list[str], computed: dict[str, str]
) -> dict[str, Described]:
    features = {}
    for name in dict.fromkeys(columns):
        own = name in (*draft.layout.own_features, ALTERNATIVE) and rows.data.layout == "wide"
        described = describe(name, rows, own=own, is_computed=name in computed)
        if isinstance(described, str):
            draft.left_out[name] = described
        elif names.is_outcome(name):
            draft.left_out[name] = "by its name, it follows from the choice"
        elif name == "id" and described.feature.kind != "item":
            draft.left_out[name] = "in a request, id names an offer; rename the column to use it"
        else:
            features[name] = described
    return features


def _try_out(draft: Draft, table: Table) -> None:
    """Read the table as training would: for its leaks, and for anything that would stop it."""
    try:
        choices = Choices(draft.spec, table)
        for name, why in choices.find_leaks(np.arange(len(choices))).items():
            draft.left_out[name] = f"it gives the choice away: {why}"
    except InputError as error:
        if not draft.layout.questions:
            draft.to_do.append(str(error))


def _with_features(spec: Spec, features: dict[str, Described], computed: dict[str, str]) -> Spec:
    own: dict[str, Any] = {}
    context: dict[str, Any] = {}
    for name, (feature, shared) in features.items():
        section = context if shared and name not in computed else own
        if feature.kind == "list":
            section.setdefault("lists", {})[name] = feature.separator
        else:
            section.setdefault(_SECTION_KEYS.get(feature.kind, "items"), []).append(name)
        extras = {"cyclic": feature.period, "units": feature.unit, "computed": computed.get(name)}
        for key, value in extras.items():
            if value:
                section.setdefault(key, {})[name] = value
    if not own:
        raise InputError("no usable column differs between the alternatives of a set")
    if prices := list(filter(names.is_price, own.get("numeric", ()))):
        own |= {"price": prices[0], "monotone": dict.fromkeys(prices[1:], "decreasing")}
    spec = replace(spec, alternatives=Alternatives(**own), context=Context(**context))
    check_spec(spec)
    return spec


def _task_name(path: Path) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", path.name.lower().partition(".")[0]))[:64]
    return name if name not in ("", DEMO) else "choices"
