"""How often each hotel was shown and clicked, over all users, as of any moment."""

from array import array

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.sources.trivago.actions import MAX_TIMESTAMP
from choicerank.service.scoring.sources.trivago.catalogue import TOTAL_UNIT, TOTALS
from choicerank.training.sources.trivago.log import Log

# A served search never finds its own visit in the frozen totals, so a training row should not.
LAG = 3600

_SPAN = MAX_TIMESTAMP + 1


class RunningTotals:
    """Over the labelled clickouts before `frozen_at`. Hotels new to `row_of` are added to it."""

    def __init__(self, log: Log, frozen_at: int, row_of: dict[str, int]) -> None:
        self.frozen_at = frozen_at
        rows, prices, lists = array("i"), array("f"), array("q")
        for at in log.clickouts[log.timestamps[log.clickouts] < frozen_at].tolist():
            hotels, amounts = log.listing(at)
            if (clicked := log.text("reference", at)) in hotels:
                rows.extend([row_of.setdefault(hotel, len(row_of) + 1) for hotel in hotels])
                prices.extend(amounts)
                lists.extend((at, len(hotels), hotels.index(clicked)))
        clickouts, sizes, clicked_places = np.array(lists).reshape(-1, 3).T
        starts = np.cumsum(sizes) - sizes

        # Sorted by hotel, then time, a total is the difference of two running sums.
        keys = np.array(rows, np.int64) * _SPAN + np.repeat(log.timestamps[clickouts], sizes)
        order = np.argsort(keys)
        self._keys = keys[order]
        del keys
        self._starts = np.searchsorted(self._keys, np.arange(len(row_of) + 2) * _SPAN)
        self._sums = np.zeros((len(order) + 1, len(TOTALS)), np.int64)

        def accumulate(name: str, values: Array) -> None:
            self._sums[1:, TOTALS.index(name)] = np.cumsum(values[order], dtype=np.int64)

        clicks = np.zeros(len(order), bool)
        clicks[starts + clicked_places] = True
        priced = np.array(prices) > 0
        log_prices = np.log(prices, where=priced, out=np.zeros(len(order), np.float32))
        accumulate("shown", np.ones(len(order), bool))
        accumulate("clicks", clicks)
        accumulate("expected_clicks", _expected_clicks(sizes))
        accumulate("priced", priced)
        accumulate("log_price", np.rint(log_prices * TOTAL_UNIT).astype(np.int32))

    def frozen(self) -> Array:
        return np.diff(self._sums[self._starts], axis=0)

    def __call__(self, rows: Array, times: Array) -> Array:
        until = np.where(times < self.frozen_at, np.maximum(times - LAG, 0), self.frozen_at)
        wanted = rows.astype(np.int64) * _SPAN + until
        order = np.argsort(wanted)  # a search in order stays in the cache
        ends = np.empty_like(order)
        ends[order] = np.searchsorted(self._keys, wanted[order])
        totals: Array = self._sums[ends] - self._sums[self._starts[rows]]
        return totals


def _expected_clicks(sizes: Array) -> Array:
    """Each place's share of its list's click, were position all that mattered."""
    shares = {}
    for size in np.unique(sizes).tolist():
        pull = 1 / np.arange(1, size + 1)
        shares[size] = np.rint(TOTAL_UNIT * pull / pull.sum()).astype(np.int16)
    return np.concatenate([np.zeros(0, np.int16), *map(shares.__getitem__, sizes.tolist())])
