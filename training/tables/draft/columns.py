"""What kind of feature a column makes, or why it makes none."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature
from choicerank.training.dataset.features import fitted, gaps, read_values
from choicerank.training.dataset.grouping import Grouping
from choicerank.training.spec.checks import UNFIT_IN_A_NAME
from choicerank.training.tables.column import Coded, Column
from choicerank.training.tables.draft import names

_LIST_SEPARATORS = "|;/,"
_MIN_COVERAGE = 0.25  # the share of rows whose level is frequent enough to learn from


class Described(NamedTuple):
    feature: Feature
    shared: bool  # by all of a set


def describe(name: str, rows: Grouping, own: bool) -> Described | str:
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
    if not gaps(values).any() and plain.min() == plain.max():
        return "it has only one value"
    shared = not own and not rows.changes(plain).any()
    if feature.kind == "numeric" and not isinstance(values, Coded):
        whole = not np.nan_to_num(values % 1).any()
        if name == rows.data.alternative_id:
            return "it numbers the alternatives; if the numbers are labels, list it as categorical"
        if whole and names.is_timestamp(name):
            return "a timestamp only grows; to split by it, set it as time under [data]"
        if whole and names.is_code(name) and len(np.unique(values)) > 2:
            feature = replace(feature, kind="categorical")
        elif names.is_price(name) and not shared:
            feature = replace(feature, monotone="decreasing")
        elif np.nanmin(values) >= 0:
            feature = replace(feature, period=names.period(name, float(np.nanmax(values))))
    if feature.kind == "categorical" and _coverage(feature, column.levels(), rows) < _MIN_COVERAGE:
        return "few of its values occur in enough sets to learn from"
    return Described(feature, shared)


def _unfit_name(name: str) -> str | None:
    if name == "id" or UNFIT_IN_A_NAME.search(name):
        return "a request cannot carry a feature of this name; rename the column to use it"
    if names.is_truth(name):
        return "by its name, it gives the choice away"
    return None


def _typed(name: str, column: Column) -> Feature:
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
