"""Laying offers out under a policy's pins and limits."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.service.scoring.requests.numbers import number_in
from choicerank.service.scoring.requests.request import ChoiceSet
from choicerank.service.scoring.requests.warnings import RequestWarning

WINDOW = 10  # the places that a limit holds within
_FREE = _NO_VALUE = -1
_NUMBERS = {int, float, bool}
_PASSED_OVER = "that rule is passed over"


class Rules:
    """A stored policy meets searches of every kind, so a rule that cannot apply is passed over."""

    def __init__(self, policy: Policy, choices: ChoiceSet, *, is_stored: bool) -> None:
        size, self._is_stored = len(choices.ids), is_stored
        self.warnings: list[RequestWarning] = []
        self._pinned = np.empty(min(choices.top_k or size, size), np.int64)
        self._pinned.fill(_FREE)
        self._limits = np.array(list(policy.max_per.values()), np.int64)
        self._groups = np.empty((len(policy.max_per), size), np.int64)
        for groups, name, values in zip(self._groups, policy.max_per, choices.fields, strict=False):
            groups[:] = self._grouped(name, values)
        maximize = policy.maximize
        self.values = self._amounts(maximize, choices.fields[-1]) if maximize else None
        if policy.pin:
            self._pin(policy, choices)
            self._check_pins(policy, choices.ids)
        self.tables = self._pinned, self._groups, self._limits

    def page_of(self, preference: Array) -> Array:
        return lay_out(preference, *self.tables)

    def _grouped(self, name: str, values: list[Any]) -> list[int]:
        if values and values.count(None) == len(values):
            self._lacks(f"no alternative has the field {name}", "policy.max_per", _PASSED_OVER)
        return _group_numbers(name, values)

    def _amounts(self, name: str, values: list[Any]) -> Array | None:
        """What `maximize` adds up."""
        if not set(map(type, values)) <= _NUMBERS:
            values = [number_in(each) if type(each) is str else each for each in values]
            if odd := [at for at, each in enumerate(values) if type(each) not in _NUMBERS]:
                cause = "missing" if values[odd[0]] is None else "expected a number"
                effect = _PASSED_OVER if len(odd) == len(values) else "it counts as 0"
                place = f"alternatives[{odd[0]}].{name}"
                self._lacks(f"{cause}, which policy.maximize needs", place, effect)
                if len(odd) == len(values):
                    return None
                values = [each if type(each) in _NUMBERS else 0 for each in values]
        try:
            return np.array(values, float)
        except OverflowError:
            raise InputError(
                f"{name} holds a number that is too large", "policy.maximize"
            ) from None

    def _lacks(self, cause: str, field: str, effect: str) -> None:
        if not self._is_stored:
            raise InputError(cause, field)
        self.warnings.append(RequestWarning(field, f"{cause}, so {effect}"))

    def _pin(self, policy: Policy, choices: ChoiceSet) -> None:
        policy.check()
        ids = list(map(str, choices.ids))
        for id_, rank in policy.pin.items():
            if id_ in ids and rank <= len(self._pinned):
                self._pinned[rank - 1] = ids.index(id_)
            elif id_ not in ids and not self._is_stored:
                raise InputError(f"{id_[:80]} is not the id of any alternative", "policy.pin")
            elif not self._is_stored:
                end = "top_k" if len(self._pinned) < len(ids) else "the number of alternatives"
                cause = f"{id_[:80]} is pinned to rank {rank}, but {end} is {len(self._pinned)}"
                raise InputError(cause, "policy.pin")

    def _check_pins(self, policy: Policy, ids: Sequence[str | int]) -> None:
        places = np.flatnonzero(self._pinned != _FREE)
        rows = self._pinned[places]
        for (name, most), groups in zip(policy.max_per.items(), self._groups, strict=True):
            keys = list(zip((places // WINDOW).tolist(), groups[rows].tolist(), strict=True))
            for key, count in Counter(keys).items():
                if count > most and key[1] != _NO_VALUE:
                    named = (
                        str(ids[row])[:80] for row, k in zip(rows, keys, strict=True) if k == key
                    )
                    raise InputError(
                        f"pin puts {' and '.join(named)} within ten places, but they share their "
                        f"{name}, of which max_per allows {most}",
                        "policy",
                    )


def _group_numbers(name: str, values: list[Any]) -> list[int]:
    try:
        distinct = set(values)
    except TypeError:
        raise InputError(
            f"{name} holds lists, and single values are needed", "policy.max_per"
        ) from None
    levels: dict[str, int] = {"": _NO_VALUE}
    numbers = {each: levels.setdefault(level_of(each), len(levels) - 1) for each in distinct}
    return list(map(numbers.__getitem__, values))


@kernel
def lay_out(preference: Array, pinned: Array, groups: Array, limits: Array) -> Array:
    """Each free place takes the most preferred offer that fits, or if none does, the first."""
    page, placed = pinned.copy(), np.zeros(len(preference), np.bool_)
    for row in pinned:
        if row != _FREE:
            placed[row] = True
    counts, first = np.zeros((len(groups), len(preference) + 1), np.int64), 0
    for start in range(0, len(page), WINDOW):
        window, candidate = page[start : start + WINDOW], first
        for row in window:
            _count(counts, groups, row, 1)
        for place in range(len(window)):
            if window[place] != _FREE:
                continue
            while placed[preference[first]]:
                first += 1
            while candidate < len(preference) and (
                placed[preference[candidate]]
                or _is_full(counts, groups, limits, preference[candidate])
            ):
                candidate += 1
            window[place] = row = preference[candidate if candidate < len(preference) else first]
            placed[row] = True
            _count(counts, groups, row, 1)
        for row in window:
            _count(counts, groups, row, -1)
    return page


@kernel
def _count(counts: Array, groups: Array, row: int, step: int) -> None:
    for at in range(len(groups) if row != _FREE else 0):
        counts[at, groups[at, row]] += step


@kernel
def _is_full(counts: Array, groups: Array, limits: Array, row: int) -> bool:
    for at in range(len(groups)):
        if groups[at, row] != _NO_VALUE and counts[at, groups[at, row]] >= limits[at]:
            return True
    return False
