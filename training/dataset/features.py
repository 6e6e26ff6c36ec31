"""A feature's values: read from a column, described by training rows, and encoded."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Summary
from choicerank.service.scoring.requests.encoding import column_encoder, id_text
from choicerank.service.scoring.requests.numbers import MINUTES
from choicerank.training.tables.column import Coded, Column, compact

Values: TypeAlias = Array | Coded

OPTIONAL_ABOVE = 0.01  # the share of gaps
MIN_SETS_A_LEVEL = 3
MAX_LEVELS = {"categorical": 1000, "list": 128}
_QUARTILE_SAMPLE = 200_000
_SETS_A_BLOCK = 20_000


def read_values(column: Column, feature: Feature) -> Values:
    if feature.kind == "list":
        return column.level_lists(feature.separator, set(feature.levels))
    if feature.kind == "categorical":
        return column.levels(set(feature.levels))
    if feature.kind == "item":
        codes, ids = column.ids()
        return Coded(codes, np.array([id_text(each) for each in ids.tolist()], object))
    if feature.kind == "date":
        return column.days()
    return column.minutes() if feature.unit == MINUTES else column.numbers()


def absent_values(feature: Feature, size: int) -> Values:
    if feature.kind in (*MAX_LEVELS, "item"):
        return Coded(np.zeros(size, np.int8), np.array([""], dtype=object))
    return np.full(size, np.nan, np.float32)


def gaps(values: Values) -> Array:
    if isinstance(values, Coded):
        return np.array([not value for value in values.values])[values.codes]
    return np.isnan(values)


def taken(values: Values, rows: Array) -> Values:
    return Coded(values.codes[rows], values.values) if isinstance(values, Coded) else values[rows]


def fitted(feature: Feature, values: Values, sizes: Array) -> Feature:
    """`values` are those of the training sets, one set after another."""
    missing = gaps(values)
    feature = replace(feature, optional=feature.optional or bool(missing.mean() > OPTIONAL_ABOVE))
    if feature.kind == "item":
        return feature
    if isinstance(values, Coded):
        items = values.values if feature.kind == "list" else [(level,) for level in values.values]
        levels = _frequent_levels(values.codes, items, sizes)
        return replace(feature, levels=tuple(levels[: MAX_LEVELS[feature.kind]]))
    present = values[~missing] if not missing.all() else np.zeros(1)
    many = len(present) > _QUARTILE_SAMPLE
    sample = np.random.default_rng(0).choice(present, _QUARTILE_SAMPLE) if many else present
    low, median, high = np.quantile(sample.astype(np.float64), [0.25, 0.5, 0.75]).tolist()
    whole = present.dtype.kind == "i" or bool((present == np.round(present)).all())
    summary = Summary(float(present.min()), low, median, high, float(present.max()), whole)
    return replace(feature, summary=summary)


def encoded(feature: Feature, values: Values) -> list[Array]:
    if not isinstance(values, Coded):
        return [values]
    columns = column_encoder(feature)(values.values)
    return [compact(np.asarray(column))[values.codes] for column in columns]


def _frequent_levels(
    codes: Array, items: Sequence[Sequence[str]] | Array, sizes: Array
) -> list[str]:
    """Counted in sets: twenty rows of one search are no more evidence than one."""
    from scipy import sparse  # slow to import, and `predict` has no need of it

    def incidence(members: Array, sizes: Array, width: int) -> sparse.csr_array:
        starts = np.concatenate([[0], np.cumsum(sizes)])
        return sparse.csr_array((np.ones(len(members), bool), members, starts), (len(sizes), width))

    names = sorted({level for each in items for level in each})
    places = {level: at for at, level in enumerate(names)}
    flat = np.array([places[level] for each in items for level in each], dtype=np.int32)
    holds = incidence(flat, np.array([len(each) for each in items]), len(names))
    offers = incidence(codes, sizes, len(items))
    sets = np.zeros(len(names), np.int64)
    for start in range(0, len(sizes), _SETS_A_BLOCK):
        sets += np.bincount(
            (offers[start : start + _SETS_A_BLOCK] @ holds).indices, minlength=len(names)
        )
    return [names[at] for at in np.argsort(-sets, kind="stable") if sets[at] >= MIN_SETS_A_LEVEL]
