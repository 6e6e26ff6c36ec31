"""Which sets train, validate and test. A group stays whole, and time runs forward."""

from dataclasses import dataclass

import numpy as np

from service.scoring.errors import InputError
from service.scoring.runtime import Array

VALIDATION_SHARE = 0.1
MIN_UNITS = 10


@dataclass(frozen=True)
class Folds:
    """The sets that fitting may see, and which of them each member of an ensemble validates on."""

    sets: Array
    held_out: Array  # [member, set]

    @property
    def members(self) -> int:
        return len(self.held_out)


class Splitter:
    """Lines the sets up once, by time or else at random, and cuts that line between groups."""

    def __init__(self, count: int, groups: Array | None, times: Array | None, seed: int) -> None:
        self.count = count
        units = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
        order = np.random.default_rng(seed).permutation(units.max() + 1).astype(np.float64)
        if times is not None:
            # A group goes by its last set, so no training set is later than the cut.
            order = np.full(len(order), -np.inf)
            np.maximum.at(order, units, times)
        self._place = order[units]
        if len(np.unique(self._place)) < MIN_UNITS:
            what = "times" if times is not None else "choice sets" if groups is None else "groups"
            raise InputError(f"training needs at least {MIN_UNITS} different {what}")

    def test(self, share: float) -> Array:
        """Which sets are held out: the last `share` of the line."""
        if not 0 <= share <= 0.5:
            raise InputError("must be between 0 and 0.5", "test share")
        return self._last(np.arange(self.count), share) if share else np.zeros(self.count, bool)

    def parts(self, sets: Array, count: int) -> Array:
        """`[part, set]`: `count` stretches of the line of about equal size, none empty."""
        _, unit, sizes = np.unique(self._place[sets], return_inverse=True, return_counts=True)
        if not 2 <= count <= len(sizes):
            raise InputError(f"must be between 2 and {len(sizes)} for this data", "folds")
        part = (np.cumsum(sizes) - sizes) * count // len(sets)
        if len(np.unique(part)) < count:  # one group outweighs a whole part
            part = np.arange(len(sizes)) * count // len(sizes)
        parts: Array = part[unit] == np.arange(count)[:, None]
        return parts

    def folds(self, sets: Array, members: int) -> Folds:
        if members == 1:
            return Folds(sets, self._last(sets, VALIDATION_SHARE)[None])
        return Folds(sets, self.parts(sets, min(members, len(np.unique(self._place[sets])))))

    def _last(self, sets: Array, share: float) -> Array:
        place = self._place[sets]
        units = np.unique(place)
        cut = np.quantile(place, 1 - share, method="higher")
        last: Array = place >= max(cut, units[min(1, len(units) - 1)])
        return last
