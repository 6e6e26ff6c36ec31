"""What kind of feature a column makes, or why it makes none."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.numbers import MINUTES
from choicerank.training.dataset.features import Values, fitted, gaps, read_values
from choicerank.training.dataset.grouping import Grouping
from choicerank.training.spec.checks import UNFIT_IN_A_NAME
from choicerank.training.tables.column import Coded, Column
from choicerank.training.tables.draft import names
from choicerank.training.tables.wide import ALTERNATIVE

_LIST_SEPARATORS = "|;/,"
_MIN_COVERAGE = 0.25  # the share of rows whose level is frequent enough to learn from
_MOST_LABELS = 12  # more numbered alternatives than this are places in a list
_MOST_CATEGORIES = 200  # an id with more levels is an item, known by its record
_EARLIEST_UNIX_TIME = 9e8


class Described(NamedTuple):
    feature: Feature
    shared: bool  # by all of a set


def describe(name: str, rows: Grouping, *, own: bool, is_computed: bool) -> Described | str:
    """`own` says that the layout gives each alternative its own value."""
    if why := _unfit_name(name):
        return why
    try:
        column = rows.column(name)
    except InputError:
        return "several columns have this name"
    feature = _typed(name, column)
    try:
        values = read_values(column, feature)
    except InputError:  # loading the draft will name the cell, for the user to mend
        if feature.kind == "list":
            return "it holds nested values"
        values = column.levels()
    plain = values.codes if isinstance(values, Coded) else values
    if gaps(values).all():
        return "it is empty"
    # One value with gaps beside it is a flag, unless it only repeats an array's length.
    if np.ptp(plain[~gaps(values)]) == 0 and (is_computed or not gaps(values).any()):
        return "it has only one value"
    shared = not own and not rows.shared(plain, gaps(values))[1].any() and _is_dense(values, rows)
    is_id = name == (ALTERNATIVE if rows.data.layout == "wide" else rows.data.alternative_id)
    if feature.kind == "numeric" and not isinstance(values, Coded):
        whole = not np.nan_to_num(values % 1).any()
        if whole and not own and (why := _counter(values, rows, shared)):
            return why
        is_code = is_id or (names.is_code(name) and not feature.unit and len(np.unique(values)) > 2)
        if whole and is_code:
            feature = replace(feature, kind="categorical")
        else:
            period = (
                names.period(name, float(np.nanmax(values))) if np.nanmin(values) >= 0 else None
            )
            feature = replace(feature, period=period, unit=feature.unit or names.unit(name))
    if feature.kind != "categorical":
        return Described(feature, shared)
    levels = column.levels()
    if is_id and not own and len(levels.values) > _MOST_LABELS and _numbers_rows(values, rows):
        return "it only numbers the rows of each set"
    recurs = len(levels.values) < 0.9 * len(rows.rows)
    if not shared and recurs and len(levels.values) > _MOST_CATEGORIES:
        return Described(replace(feature, kind="item"), shared)
    if _coverage(feature, levels, rows) < _MIN_COVERAGE:
        return "few of its values occur in enough sets to learn from"
    return Described(feature, shared)


def _is_dense(values: Values, rows: Grouping) -> bool:
    """A discount that one offer in a set has, with gaps beside it, is no context."""
    filled = rows.sums(~gaps(values))
    return bool(((filled > 0) & (filled < rows.sizes)).sum() <= 0.5 * (filled > 0).sum())


def _counter(values: Array, rows: Grouping, shared: bool) -> str | None:
    """Why a column of whole numbers only counts something, if it does."""
    if np.nanmin(values) > _EARLIEST_UNIX_TIME and shared:
        return "a timestamp or id only grows; to split by it, set it as time under [data]"
    numbers = (values[rows.offsets[:-1]] if shared else values).astype(float)
    steps = np.diff(numbers)
    if len(steps) >= 10 and (steps > 0).all():
        return "it only numbers the rows"
    restarts = (steps != 1) & (numbers[1:] == numbers.min())
    # A few questions may have gone unanswered.
    if shared and (restarts | (steps == 1)).mean() > 0.9 and (steps == 1).mean() > 0.45:
        return "it only numbers each person's questions"
    return None


def _numbers_rows(values: Values, rows: Grouping) -> bool:
    return not isinstance(values, Coded) and bool(
        np.nanmax(values) - np.nanmin(values) < 4 * rows.sizes.max()
    )


def _unfit_name(name: str) -> str | None:
    if UNFIT_IN_A_NAME.search(name):
        return "a request cannot carry a feature of this name; rename the column to use it"
    if names.is_earning(name):
        return "travellers do not see what the site earns; a policy can still maximize it"
    if names.is_truth(name):
        return "by its name, it gives the choice away"
    return None


def _typed(name: str, column: Column) -> Feature:
    if column.holds_minutes():
        return Feature(name=name, kind="numeric", unit=MINUTES)
    kind = column.kind()
    if kind == "categorical":
        texts = column.take(np.arange(min(len(column.cells), 10_000))).levels().values
        for separator in _LIST_SEPARATORS:
            lists = [text.split(separator) for text in texts]
            items = {item.strip() for each in lists for item in each}
            # Items recur between lists, unlike the parts of "Nice, France".
            several = sum(len(each) > 1 for each in lists)
            if several > max(1, len(lists) / 4) and len(items) <= sum(map(len, lists)) / 2:
                return Feature(name=name, kind="list", separator=separator)
    return Feature(name=name, kind=kind)


def _coverage(feature: Feature, values: Coded, rows: Grouping) -> float:
    known = set(fitted(feature, values, np.diff(rows.offsets)).levels) - {""}
    covered = np.array([level in known for level in values.values])[values.codes]
    return float(covered[~gaps(values)].mean())
