"""Which columns of a long table are its set and its choice.

Each way to cut the rows into sets is tried with each way to read a column as the choice. A pair
proves itself by marking about one row in each set.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import binom

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES
from choicerank.training.tables.draft import names
from choicerank.training.tables.draft.layout import Layout, toml_value
from choicerank.training.tables.draft.profile import Profile, Sets

_PROOF = 0.75  # of the sets with a choice hold exactly one
_CLEAR_GAP = 0.1  # in that share, by which one choice column rules another out
_MOST_PAIRED = 8  # columns that are tried in pairs


@dataclass(eq=False)
class Reading:
    sets: Sets
    choice: Profile
    marks: Array  # the chosen rows
    keys: dict[str, Any]  # that make training read the choice so
    question: str | None = None  # about `chosen`

    @cached_property
    def single_share(self) -> float:
        chosen = self.sets.count(self.marks)[self.sets.sizes > 1]
        return float((chosen == 1).sum() / max(1, (chosen > 0).sum()))

    @property
    def booked_share(self) -> float:
        return float((self.sets.count(self.marks) > 0).mean())

    def is_proven(self) -> bool:
        """Rare choices fall one to a set however rows are cut, so the sets need evidence too."""
        sizes = self.sets.sizes
        by_chance = binom.pmf(1, sizes, self.marks.mean())[sizes > 1]
        singles = (self.sets.count(self.marks)[sizes > 1] == 1).sum()
        beyond_chance = singles - by_chance.sum() > 3 * (by_chance @ (1 - by_chance)) ** 0.5
        has_evidence = beyond_chance or self.sets.together > 0.9 or _is_named(self.sets)
        return self.single_share >= _PROOF and bool(has_evidence)


def set_candidates(columns: list[Profile]) -> list[Sets]:
    singles = [Sets(each) for each in columns if each.complete and each.distinct > 1]
    labels = [each for each in singles if each.columns[0].counts is not None or _is_text(each)]
    labels.sort(key=lambda each: (not _is_named(each), _changes(each)))
    paired = [each.columns[0] for each in labels[:_MOST_PAIRED]]
    pairs = [Sets(*pair) for pair in combinations(sorted(paired, key=columns.index), 2)]
    # A pair must cut finer than its parts, or one of them would do.
    finer = [each for each in pairs if len(each.sizes) > max(c.distinct for c in each.columns)]
    return [each for each in singles + finer if 1 < each.sizes.max() <= MAX_ALTERNATIVES]


def proven_layout(
    candidates: list[Sets], choices: list[Profile], columns: list[Profile], *, named: bool
) -> tuple[Layout, Sets] | None:
    """`named` says that `choices` are called such, the likeliest first. Others must be flags."""
    readings = [
        reading
        for choice in choices
        for sets in candidates
        if choice not in sets.columns
        for reading in (_readings(sets, choice, columns) if named else _flags(sets, choice))
        if reading.is_proven() and (named or _could_be_unnamed_choice(reading))
    ]
    if not readings:
        return None
    if named:
        readings = [each for each in readings if each.choice is readings[0].choice]
    fits = {sets: set_fit(sets, columns) for sets in {each.sets for each in readings}}
    best = max(readings, key=lambda each: _choice_fit(each) + fits[each.sets])
    rivals = [
        each
        for each in readings
        if each.sets is best.sets and _choice_fit(each) > _choice_fit(best) - _CLEAR_GAP
    ]
    return _layout(best, rivals), best.sets


def stated_layout(
    candidates: list[Sets], choice: str | None, columns: list[Profile], *, given: bool
) -> tuple[Layout, Sets] | None:
    """With no proof, as where the choice is a count: the sets must be given, or called such."""
    usable = [each for each in candidates if given or (_is_named(each) and len(each.columns) == 1)]
    if not usable:
        return None
    sets = max(usable, key=lambda each: set_fit(each, columns))
    return Layout({"set_id": _set_id(sets), "choice": choice}), sets


def set_fit(sets: Sets, columns: list[Profile]) -> float:
    """Sets hold several rows, share their context, and mostly sit together in the file."""
    shared = np.mean([sets.shares(each) for each in columns])
    accompanied = (sets.sizes > 1).mean()
    is_date = any(each.column.kind() == "date" for each in sets.columns)
    tie_breakers = 0.5 * _is_named(sets) - 0.5 * is_date - 0.5 * len(sets.columns)
    return float(accompanied * (1 + shared + 0.5 * sets.together) + tie_breakers)


def _choice_fit(reading: Reading) -> float:
    return 2 * reading.single_share + reading.booked_share


def _readings(sets: Sets, choice: Profile, columns: list[Profile]) -> Iterator[Reading]:
    if choice.binary or len(choice.values()) == 1:
        yield from _flags(sets, choice)
    elif by_id := list(_ids(sets, choice, columns)):
        yield by_id[0]
    elif choice.distinct == 2:
        yield from _flags(sets, choice)
    elif choice.counts is not None and sets.numbers_rows(choice):
        best = int(choice.counts.min())
        question = f"{choice.name} ranks each set. If {best} is the best, write {best}."
        yield Reading(sets, choice, choice.counts == best, {"chosen": best}, question)
    elif choice.counts is not None:
        yield Reading(sets, choice, choice.counts > 0, {})


def _flags(sets: Sets, choice: Profile) -> Iterator[Reading]:
    if choice.binary and choice.counts is not None:
        yield Reading(sets, choice, choice.counts > 0, {})
    elif choice.distinct == 2:
        for code, level in enumerate(choice.levels.values):
            if level not in ("", "0"):
                marks = choice.levels.codes == code
                yield Reading(sets, choice, marks, {"chosen": toml_value(level)})


def _ids(sets: Sets, choice: Profile, columns: list[Profile]) -> Iterator[Reading]:
    """The choice names an alternative: on every row of its set, or on the first alone."""
    named = choice.levels.expanded()
    on_first_rows = set(choice.levels.values[np.unique(choice.levels.codes[sets.places > 0])])
    if not (sets.shares(choice) or on_first_rows <= {"", "0"}):
        return
    answers = named[sets.first_rows][sets.codes]
    for each in columns:
        overlaps = each is not choice and not set(each.values()).isdisjoint(choice.values())
        if overlaps and sets.tells_apart(each):
            marks = each.levels.expanded() == answers
            if (sets.count(marks) == 1).mean() > 0.5:
                yield Reading(sets, choice, marks, {"coding": "id", "alternative_id": each.name})
    if choice.counts is not None and choice.counts.max() <= sets.sizes.max() and sets.together == 1:
        marks = choice.counts[sets.first_rows][sets.codes] == sets.places + 1
        yield Reading(sets, choice, marks, {"coding": "place"})


def _could_be_unnamed_choice(reading: Reading) -> bool:
    """A flag that always marks the same place is a label, and a rare one is any feature."""
    return reading.booked_share > 0.5 and len(np.unique(reading.sets.places[reading.marks])) > 1


def _layout(best: Reading, rivals: list[Reading]) -> Layout:
    layout = Layout({"set_id": _set_id(best.sets), "choice": best.choice.name} | best.keys)
    if len(options := list(dict.fromkeys(each.choice.name for each in rivals))) > 1:
        layout.questions["choice"] = f"Which is the choice: {', '.join(options)}?"
    elif len(rivals) > 1:
        values = " or ".join(best.choice.values())
        layout.questions["chosen"] = f"Which value of {best.choice.name} means chosen: {values}?"
    if best.question:
        layout.questions["chosen"] = best.question
    return layout


def _set_id(sets: Sets) -> str | list[str]:
    first, *others = (each.name for each in sets.columns)
    return [first, *others] if others else first


def _is_named(sets: Sets) -> bool:
    return any(names.is_set(each.name) for each in sets.columns)


def _is_text(sets: Sets) -> bool:
    return sets.columns[0].is_text


def _changes(sets: Sets) -> int:
    return int(np.count_nonzero(sets.codes[1:] != sets.codes[:-1]))
