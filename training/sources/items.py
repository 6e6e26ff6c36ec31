"""Items' totals: for a training set from strictly earlier ones, and for all others as released."""

from collections.abc import Iterator

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.sources.items import (
    TOTALS,
    Columns,
    Items,
    columns_of,
    file_name,
    looked_up,
    write_records,
)
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.objective import offsets_of
from choicerank.training.sources.base import Derivation, Filler


def features(data: ChoiceSets) -> Schema:
    return Items.features(data.schema)


def filler(job: Derivation) -> Filler:
    data, every = job.data, columns_of(job.schema)
    earlier = []
    if job.training is not None:
        for at, columns in enumerate(every):
            job.files[file_name(at)], by_row = _totals(data, job.training, columns)
            earlier.append(by_row)
    is_training = np.isin(np.arange(len(data)), [] if job.training is None else job.training)

    def fill(matrix: Array, sets: Array) -> None:
        learns, rows = np.repeat(is_training[sets], data.sizes(sets)), data.rows(sets)
        for at, columns in enumerate(every):
            totals = looked_up(job.files[file_name(at)], matrix[:, columns.key])
            if earlier:
                totals[:, learns] = earlier[at][:, rows[learns]]
            write_records(matrix, totals, *columns[1:])

    return fill


def _totals(data: ChoiceSets, sets: Array, columns: Columns) -> tuple[Array, Array]:
    """The release's table, and `[total, row]` from before each row.

    Without times, the order of the sets stands in for them, so no row sees its own outcome.
    """
    rows = data.rows(sets)
    keys = data.alternative_columns[columns.key][rows].astype(float)
    times = np.repeat(sets if data.times is None else data.times[sets], data.sizes(sets))
    order = np.lexsort((times, keys))[: np.count_nonzero(~np.isnan(keys))]
    keys, times = keys[order], times[order]
    is_new_item = np.diff(keys, prepend=-1) != 0
    item_starts = _last_marked(is_new_item)
    moment_starts = _last_marked(is_new_item | (np.diff(times, prepend=np.nan) != 0))
    bounds = np.append(np.flatnonzero(is_new_item), len(keys))

    table = np.zeros((1 + len(TOTALS), len(bounds)))  # the last item is none, so it is never empty
    table[0] = np.append(keys[is_new_item], np.inf)
    by_row = np.zeros((len(TOTALS), len(data.counts)), np.float32)
    for at, amounts in enumerate(_amounts(data, sets, columns)):
        # Whole millionths add up exactly, so a later row cannot change an earlier sum's rounding.
        sums = offsets_of(np.rint(amounts[order] * 1e6).astype(np.int64))
        by_row[at, rows[order]] = (sums[moment_starts] - sums[item_starts]) / 1e6
        table[1 + at, :-1] = np.diff(sums[bounds]) / 1e6
    return table, by_row


def _amounts(data: ChoiceSets, sets: Array, columns: Columns) -> Iterator[Array]:
    """What each row adds to `TOTALS`. A place is expected to earn in proportion to 1 / rank."""
    rows, sizes = data.rows(sets), data.sizes(sets)

    def over_set(values: Array) -> Array:
        return np.repeat(np.add.reduceat(values, offsets_of(sizes)[:-1]), sizes)

    pull = np.ones(len(rows)) if data.positions is None else 1 / data.positions[rows].astype(float)
    pull /= over_set(pull)
    for outcomes in data.counts, data.clicks:
        observed = np.zeros(len(rows)) if outcomes is None else outcomes[rows].astype(float)
        yield observed
        yield pull * over_set(observed)
    has_price = columns.price >= 0
    prices = data.alternative_columns[columns.price][rows] if has_price else np.zeros(len(rows))
    yield np.log(prices, where=prices > 0, out=np.zeros(len(rows)), dtype=float)
    yield prices > 0


def _last_marked(marks: Array) -> Array:
    """For each place, the nearest marked one up to it."""
    return np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))
