"""Deciding which features the models get, and fitting their transform to a sample of sets."""

import math
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine import features as tables
from choicerank.service.scoring.engine.features import Transform
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Kind, Schema
from choicerank.training.fit.scaling import fit_ramps, fit_scaling

_WEEK, _YEAR = 7.0, 365.25
_MOST_RAMPS = 160  # beyond this, wide data gets fewer pieces for each column
_PIECES = (2, 8)
_TREND_PIECES = 4


class Scalar(NamedTuple):
    """A number, or the days between two dates."""

    name: str
    feature: Feature
    minus: Feature | None = None


class Featurizer(NamedTuple):
    transform: Transform
    names: list[str]  # of the first numbers: all but standings and ramps
    of_context: list[int]  # the numbers that the context alone decides
    level_count: int  # of all categories, in one table


def fit_featurizer(schema: Schema, sample: Array, offsets: Array, *, plain: bool) -> Featurizer:
    """`plain` keeps to the papers' inputs: standardised columns, and nothing made of the set."""
    column = {name: span.start for name, span in schema.columns().items()}
    fills = np.zeros(schema.width)
    for feature in _of_kind(schema, "numeric", "date"):
        fills[column[feature.name]] = feature.summary.median if feature.summary else 0
    filled = np.where(np.isnan(sample), fills, sample).clip(-tables.HUGE, tables.HUGE)

    monotone = [] if plain else [each for each in schema.features if each.monotone]
    scalars = _scalars(schema, without=monotone)
    flagged = [
        each
        for each in _of_kind(schema, "numeric", "date")
        if each.optional and np.isnan(sample[:, column[each.name]]).any()
    ]
    waves = [
        (feature, period, wave)
        for feature in _of_kind(schema, "numeric", "date")
        for period in _periods(feature, filled[:, column[feature.name]], plain=plain)
        for wave in ("sin", "cos")
    ]
    items = [(each, at) for each in _of_kind(schema, "list") for at in range(each.width)]
    categories, level_count = _categories(schema, column)
    transform = Transform(
        fills=fills,
        scaled=_scaled(scalars, filled, column, plain=plain),
        flagged=_indices([column[each.name] for each in flagged]),
        waves=np.array(
            [
                (column[each.name], 2 * math.pi / period, math.pi / 2 * (wave == "cos"))
                for each, period, wave in waves
            ],
            tables.WAVE,
        ),
        copied=_indices([column[each.name] + at for each, at in items]),
        compared=_indices([]),
        ramps=np.empty(0, tables.RAMP),
        monotone=_monotone(monotone, filled, column, schema.price),
        trend_ramps=np.empty(0, tables.RAMP),
        categories=categories,
    )
    named = [
        *(
            (each.name, each.minus if each.minus in schema.alternatives else each.feature)
            for each in scalars
        ),
        *((f"{each.name} missing", each) for each in flagged),
        *((f"{each.name} {wave}({period:g})", each) for each, period, wave in waves),
        *((f"{each.name} has {each.levels[at]}", each) for each, at in items),
    ]
    of_context = [at for at, (_, feature) in enumerate(named) if feature in schema.context]
    if not plain:
        own = [at for at in range(len(scalars)) if at not in of_context]
        transform = _with_standings_and_ramps(transform, own, sample, offsets)
    return Featurizer(transform, [name for name, _ in named], of_context, level_count)


def _with_standings_and_ramps(
    transform: Transform, own: list[int], sample: Array, offsets: Array
) -> Transform:
    numbers, _, rising = transform.of_rows(sample, offsets)
    of_sets = (rising[start:stop].astype(float) for start, stop in pairwise(offsets))
    standings = np.concatenate(list(map(tables.monotone_standings, of_sets)))
    columns = {at: numbers[:, at] for at in own}
    fewest, most = _PIECES
    for pieces in range(most, fewest - 1, -2):
        if len(ramps := fit_ramps(columns, pieces, least_values=5)) <= _MOST_RAMPS:
            break
    return transform._replace(
        compared=_indices(own),
        ramps=ramps,
        trend_ramps=fit_ramps(dict(enumerate(standings.T)), _TREND_PIECES, least_values=3),
    )


def _of_kind(schema: Schema, *kinds: Kind) -> list[Feature]:
    return [feature for feature in schema.features if feature.kind in kinds]


def _scalars(schema: Schema, without: list[Feature]) -> list[Scalar]:
    numbers = [Scalar(f.name, f) for f in _of_kind(schema, "numeric") if f not in without]
    pairs = combinations(_of_kind(schema, "date"), 2)
    # The later date comes first, since only a positive length of time can take a logarithm.
    in_order = (sorted(pair, key=lambda f: f.summary.median if f.summary else 0) for pair in pairs)
    return numbers + [Scalar(f"{b.name} - {a.name}", b, minus=a) for a, b in in_order]


def _scaled(scalars: list[Scalar], filled: Array, column: dict[str, int], *, plain: bool) -> Array:
    rows = []
    for _, feature, minus in scalars:
        first, second = column[feature.name], column[minus.name] if minus else -1
        values = filled[:, first] - (filled[:, second] if minus else 0)
        rows.append((first, second, *fit_scaling(values, plain=plain), 1.0, False))
    return np.array(rows, tables.SCALED)


def _monotone(
    features: list[Feature], filled: Array, column: dict[str, int], price: str | None
) -> Array:
    """Higher is better. The price goes on past its bounds, so that it never stops counting."""
    scaled = _scaled([Scalar(f.name, f) for f in features], filled, column, plain=False)
    scaled["direction"] = [1 if each.monotone == "increasing" else -1 for each in features]
    scaled["has_tail"] = [each.name == price for each in features]
    return scaled


def _categories(schema: Schema, column: dict[str, int]) -> tuple[Array, int]:
    rows, count = [], 0
    for feature in _of_kind(schema, "categorical"):
        rows.append((column[feature.name], count))
        count += 1 + len(feature.levels)
    return np.array(rows, tables.CATEGORY), count


def _periods(feature: Feature, values: Array, *, plain: bool) -> list[float]:
    """A date counts by its weekday, season and hour: the day itself is out of range next month."""
    if feature.kind == "date":
        return [_WEEK, _WEEK / 2, _YEAR] + [1.0] * bool((values % 1).any())
    return [feature.period, feature.period / 2] if feature.period and not plain else []


def _indices(values: list[int]) -> Array:
    return np.array(values, np.int64)
