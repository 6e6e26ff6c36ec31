"""Which sets train, validate and test. A group stays on one side, and time runs forward.

Where a group has sets on both sides of a cut in time, both rules hold only if the sets on one side
are left out. A group too large for the part that is held out is always trained on.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError

VALIDATION_SHARE = 0.1
MIN_UNITS = 10
MIN_GROUPS = 5
_LEAST_OF_LATE = 0.25  # of the sets after a cut in time, this share is held out if it can be


class Split(NamedTuple):
    """Each part is an array of sets."""

    train: Array
    test: Array
    left_out: int = 0  # sets whose group is on the other side of the cut in time


@dataclass(frozen=True)
class Folds:
    """The sets that fitting may see, and which of them each member of an ensemble validates on."""

    sets: Array
    held_out: Array  # [member, set]

    @property
    def members(self) -> int:
        return len(self.held_out)


class Splitter:
    def __init__(self, count: int, groups: Array | None, times: Array | None, seed: int) -> None:
        self._all = np.arange(count)
        self._times = times
        groups_of = self._all if groups is None else np.unique(groups, return_inverse=True)[1]
        # Groups are numbered in a random order, which is the order that they are held out in.
        self._groups = np.random.default_rng(seed).permutation(groups_of.max() + 1)[groups_of]
        units = [(self._all, MIN_UNITS, "choice sets"), (times, MIN_UNITS, "times")]
        for values, fewest, what in *units, (groups, MIN_GROUPS, "groups"):
            if values is not None and len(np.unique(values)) < fewest:
                raise InputError(f"training needs at least {fewest} different {what}")

    def test(self, share: float) -> Split:
        if not 0 <= share <= 0.5:
            raise InputError("must be between 0 and 0.5", "test share")
        return self._hold_out(self._all, share) if share else Split(self._all, self._all[:0])

    def test_on(self, late: Array) -> Split:
        """`late` marks the sets from `test_from` on."""
        return self._cut_in_time(self._all[~late], self._all[late], "data.test_from")

    def cross_validation(self, count: int) -> list[Split]:
        """With a time, each fold is tested on a stretch that follows all that it is fitted on."""
        if count < 2:
            raise InputError("must be at least 2", "folds")
        if self._times is None:
            parts = self._parts_by_group(self._all, count)
            return [Split(self._all[~part], self._all[part]) for part in parts]
        stretches = _stretches(self._times, count + 1)
        return [
            self._cut_in_time(self._all[stretches < at], self._all[stretches == at], "folds")
            for at in range(1, count + 1)
        ]

    def folds(self, sets: Array, members: int) -> Folds:
        if members > 1:
            groups = len(np.unique(self._groups[sets]))
            return Folds(sets, self._parts_by_group(sets, max(2, min(members, groups - 1))))
        train, validation, _ = self._hold_out(sets, VALIDATION_SHARE)
        kept = np.union1d(train, validation)
        return Folds(kept, np.isin(kept, validation)[None])

    def _hold_out(self, sets: Array, share: float) -> Split:
        wanted = share * len(sets)
        if self._times is not None:
            late = _last(self._times[sets], wanted)
            return self._cut_in_time(sets[~late], sets[late], "data.time")
        ordinary = sets[~self._outsized(sets, wanted)]
        test = ordinary[_last(self._groups[ordinary], min(wanted, len(ordinary) / 2))]
        return Split(np.setdiff1d(sets, test), test)

    def _parts_by_group(self, sets: Array, count: int) -> Array:
        """`[part, set]`. An outsized group is in no part."""
        parts = np.full(len(sets), -1)
        ordinary = ~self._outsized(sets, len(sets) / count)
        if len(np.unique(self._groups[sets[ordinary]])) < count:
            ordinary[:] = True
        parts[ordinary] = _stretches(self._groups[sets[ordinary]], count)
        in_part: Array = parts == np.arange(count)[:, None]
        return in_part

    def _outsized(self, sets: Array, part_size: float) -> Array:
        """Which sets are of a group, such as `anonymous`, that would outweigh a part."""
        groups = self._groups[sets]
        sizes = np.bincount(groups)
        outsized: Array = sizes[groups] > max(part_size / 2, 2 * np.median(sizes[sizes > 0]))
        return outsized

    def _cut_in_time(self, early: Array, late: Array, field: str) -> Split:
        """Groups that are new after the cut are tested on, and the others trained on.

        If few are new, those with the fewest early sets give these up to be tested on as well.
        """
        size = self._groups.max() + 1
        early_sets = np.bincount(self._groups[early], minlength=size)
        late_sets = np.bincount(self._groups[late], minlength=size)
        returning = np.flatnonzero((early_sets > 0) & (late_sets > 0))
        returning = returning[np.argsort(early_sets[returning], kind="stable")]
        tested = early_sets == 0
        lacking = _LEAST_OF_LATE * len(late) - late_sets[tested].sum()
        gained_before = np.cumsum(late_sets[returning]) - late_sets[returning]
        affordable = np.cumsum(early_sets[returning]) <= len(early) / 2
        tested[returning[(gained_before < lacking) & affordable]] = True

        train, test = early[~tested[self._groups[early]]], late[tested[self._groups[late]]]
        if len(late) and not len(test):
            cause = "every later set is of a group that training needs: remove data.group"
            raise InputError(cause, field)
        if len(np.unique(self._groups[train])) < 2:
            raise InputError("leaves too few earlier sets or groups to train on", field)
        return Split(train, test, len(early) + len(late) - len(train) - len(test))


def _last(places: Array, wanted: float) -> Array:
    """Marks the highest places, as near to `wanted` as ties allow; never none or all of them."""
    distinct, sizes = np.unique(places, return_counts=True)
    if len(distinct) < 2:
        raise InputError("too few different times or groups are left to hold some out", "data")
    from_here_on = np.cumsum(sizes[::-1])[::-1]
    last: Array = places >= distinct[1 + np.abs(from_here_on[1:] - wanted).argmin()]
    return last


def _stretches(places: Array, count: int) -> Array:
    """Numbers `count` runs of the sorted places, of about equal size. None is empty."""
    _, unit, sizes = np.unique(places, return_inverse=True, return_counts=True)
    if count > len(sizes):
        raise InputError(f"this data has only {len(sizes)} groups or times to share out", "folds")
    stretch = (np.cumsum(sizes) - sizes) * count // len(places)
    if len(np.unique(stretch)) < count:  # one place outweighs a whole stretch
        stretch = np.arange(len(sizes)) * count // len(sizes)
    stretches: Array = stretch[unit]
    return stretches
