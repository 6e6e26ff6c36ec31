"""Which columns of a long table are its set id, its choice and the other keys."""

from collections.abc import Iterable

import numpy as np

from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES
from choicerank.training.dataset.choices import DISPLAY_ORDER
from choicerank.training.tables.draft import names
from choicerank.training.tables.draft.profile import Profile

_MIN_GROUPS = 20  # fewer cannot be split three ways


def named_outcomes(columns: Iterable[Profile]) -> list[Profile]:
    """The likeliest first."""
    named = [each for each in columns if names.outcome_rank(each.name) is not None]
    return sorted(named, key=lambda each: names.outcome_rank(each.name) or 0)


def single_choice_share(sets: Profile, choice: Profile) -> float:
    """The share of the sets that hold one chosen row among several."""
    codes = sets.levels.codes
    chosen = np.bincount(codes, weights=choice.counts)
    return float(((chosen == 1) & (np.bincount(codes) > 1)).mean())


def set_and_choice(
    columns: list[Profile], set_id: Profile | None, choice: Profile | None
) -> tuple[Profile, Profile] | None:
    named = [choice] if choice else named_outcomes(columns)
    choices = [each for each in named if each.counts is not None and each.counts.any()][:1]
    pairs = [
        (sets, chosen)
        for sets in ([set_id] if set_id else filter(_could_be_sets, columns))
        for chosen in choices or (each for each in columns if each.binary)
        if sets is not chosen and (choices or single_choice_share(sets, chosen) > 0.6)
    ]
    return max(pairs, key=lambda pair: _fit(pair[0], pair[1], columns), default=None)


def _could_be_sets(column: Profile) -> bool:
    sizes = np.bincount(column.levels.codes)
    return column.complete and len(sizes) > 1 and 1 < sizes.max() <= MAX_ALTERNATIVES


def _fit(sets: Profile, choice: Profile, columns: list[Profile]) -> float:
    """Sets hold one choice each, share their context, and mostly sit together in the file."""
    codes = sets.levels.codes
    sizes, chosen = np.bincount(codes), np.bincount(codes, weights=choice.counts)
    alone = ((chosen == 1) & (sizes > 1)).sum() / (chosen > 0).sum() + 0.25 * (chosen > 0).mean()
    alone += 0.5 * (chosen == 1).mean()  # which counts where most sets have a single row
    accompanied = (sizes > 1).mean()
    shared = np.mean([each.constant_within(sets) for each in columns])
    together = len(sizes) / (1 + np.count_nonzero(codes[1:] != codes[:-1]))
    named = 0.5 * names.has(sets.name, names.SET) + 0.25 * names.is_key(sets.name)
    dated = sets.column.kind() == "date"
    return float(alone + accompanied * (1 + shared + 0.5 * together) + named - 0.5 * dated)


def other_keys(columns: list[Profile], sets: Profile, choice: Profile) -> dict[str, str]:
    rest = [each for each in columns if each is not sets and each is not choice]
    ranks = [each for each in rest if DISPLAY_ORDER.fullmatch("_".join(names.words(each.name)))]
    candidates = {
        "alternative_id": (
            each
            for each in sorted(rest, key=lambda each: -_id_likeness(each))
            if each not in ranks and _id_likeness(each) and each.unique_within(sets)
        ),
        "position": (
            each
            for each in ranks
            if each.counts is not None and each.complete and not each.constant_within(sets)
        ),
        "group": (
            each
            for each in rest
            if names.is_person(each.name)
            and is_group(each, sets.distinct)
            and each.constant_within(sets)
        ),
        "available": (
            each
            for each in rest
            if names.is_availability(each.name) and each.binary and each.complete
        ),
    }
    found = {key: next(each, None) for key, each in candidates.items()}
    return {key: column.name for key, column in found.items() if column}


def is_group(column: Profile, sets: int) -> bool:
    return column.complete and _MIN_GROUPS <= column.distinct < sets


def _id_likeness(column: Profile) -> int:
    text, key = column.column.kind() == "categorical", names.is_key(column.name)
    named = names.has(column.name, names.ALTERNATIVE)
    if text:
        return 1 + 2 * key + named
    bare = named and len(names.words(column.name)) == 1
    return 2 + named if column.counts is not None and (key or bare) else 0
