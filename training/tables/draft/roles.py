"""The roles of the columns besides set and choice: ids, display order, people, weights."""

import numpy as np

from choicerank.training.dataset.split import MIN_GROUPS, MIN_UNITS
from choicerank.training.tables.draft import names
from choicerank.training.tables.draft.layout import Layout, toml_value
from choicerank.training.tables.draft.profile import Profile, Sets

_DESIGNED_SIZE = 6  # up to this, a survey may show each level of an attribute once in every set
_FEWEST_NUMBERED = 10  # with fewer values, a file may only be sorted by a feature


def add_roles_within_sets(layout: Layout, sets: Sets, columns: list[Profile]) -> None:
    keys = layout.keys
    rest = [each for each in columns if each.name != keys["choice"] and not sets.shares(each)]
    numberings = [each for each in rest if sets.numbers_rows(each)]
    ids = [each for each in rest if _id_likeness(each) and sets.tells_apart(each)]
    if ids:
        keys.setdefault("alternative_id", max(ids, key=_id_likeness).name)
    _add_position(layout, sets, [each for each in numberings if each.name not in keys.values()])
    for each in rest:
        if names.is_availability(each.name) and each.binary and each.complete:
            keys.setdefault("available", each.name)
        elif names.is_click(each.name) and each.counts is not None and keys["choice"]:
            keys.setdefault("clicks", each.name)
    for each in rest:
        if each.name == keys.get("alternative_id") and (none := _none_among(each, rest, layout)):
            keys["none"] = toml_value(none)


def add_roles_of_sets(layout: Layout, columns: list[Profile], set_count: int) -> None:
    """`columns` are those that each set's rows share."""
    keys = layout.keys
    people = [each for each in columns if _repeats_like_people(each, set_count)]
    parts = keys.get("set_id") if isinstance(keys.get("set_id"), list) else []
    likely = [each for each in people if names.is_person(each.name)]
    likely += [each for each in people if each.name == parts[0]] if parts else []
    numbered = [each for each in people if _counts_up_in_runs(each)]
    moments = [c.name for c in columns if names.is_moment(c.name) and c.complete and _is_time(c)]
    if numbered and not (likely or moments):
        likely = numbered[:1]
        if not likely[0].name.casefold().endswith("id"):
            layout.questions["group"] = (
                f"Does {likely[0].name} number the people who chose? If not, delete this line, "
                "and list it as a feature."
            )
    if moments and likely:
        keys |= {"user": likely[0].name, "time": moments[0]}
    elif likely and likely[0].complete:
        keys["group"] = likely[0].name
    elif moments:
        layout.suggestions["time"] = moments[0]
    for each in columns:
        if names.is_weight(each.name) and each.complete and each.column.kind() == "numeric":
            keys["weight"] = each.name


def _add_position(layout: Layout, sets: Sets, numberings: list[Profile]) -> None:
    """What numbers the rows of a set is their display order, or else the alternatives' labels."""
    keys, small = layout.keys, sets.sizes.min() == sets.sizes.max() <= _DESIGNED_SIZE
    named = [each for each in numberings if names.is_position(each.name)]
    in_file_order = [each for each in numberings if _follows_the_file(each, sets)]
    if not named and small and in_file_order and "alternative_id" not in keys:
        keys["alternative_id"] = in_file_order[0].name
    elif likely := named or in_file_order or numberings:
        keys["position"] = likely[0].name
        if len(likely) > 1 or (small and not named and not in_file_order):
            layout.questions["position"] = (
                f"Does {' or '.join(each.name for each in likely)} give the display order? If "
                "not, delete this line, and list it as a feature."
            )


def _follows_the_file(column: Profile, sets: Sets) -> bool:
    return bool(np.ptp(np.asarray(column.counts) - sets.places) == 0)


def _id_likeness(column: Profile) -> int:
    key, named = names.is_key(column.name), names.is_alternative(column.name)
    if column.is_text:
        return 1 + 2 * key + 2 * named
    is_label = (key or named) and not names.is_position(column.name)
    return 1 + key + named if column.counts is not None and is_label else 0


def _none_among(ids: Profile, columns: list[Profile], layout: Layout) -> str | None:
    """The alternative that is called none, or whose every feature is zero or a gap."""
    features = [each for each in columns if each.name not in layout.keys.values()]
    for code, level in enumerate(ids.levels.values if ids.distinct <= 50 else ()):
        rows = ids.levels.codes == code
        cells = {v for each in features for v in each.levels.values[each.levels.codes[rows]]}
        has_price = any(names.is_price(each.name) for each in features)
        if names.is_none(level) or (has_price and len(features) > 1 and cells <= {"", "0"}):
            return str(level)
    return None


def _repeats_like_people(column: Profile, set_count: int) -> bool:
    is_label = column.is_text or column.counts is not None
    return is_label and MIN_GROUPS <= column.distinct < set_count


def _counts_up_in_runs(column: Profile) -> bool:
    """1, 1, 1, 2, 2, 3, as a panel numbers its people."""
    if column.counts is None or not column.complete or column.distinct < _FEWEST_NUMBERED:
        return False
    return bool(column.counts[0] <= 1 and np.isin(np.diff(column.counts), (0, 1)).all())


def _is_time(column: Profile) -> bool:
    is_unix_time = column.counts is not None and column.counts.min() > 1e8
    return column.distinct >= MIN_UNITS and (is_unix_time or column.column.kind() == "date")
