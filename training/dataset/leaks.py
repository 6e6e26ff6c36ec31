"""Columns that give the answer away, because they were filled in after the choice.

Only fixed values count as evidence. That the cheapest offer of each set always wins is no leak.
"""

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.training.dataset.features import Values, taken
from choicerank.training.tables.column import Coded

MAX_SETS = 5000  # enough to tell
_SETS_FOR_ECHOES = 500  # fewer, since every pair of features is compared
_MIN_ROWS = 20  # of each kind; with fewer, chance could look like a leak
_NEARLY_ALL = 0.98


def find(
    own: dict[str, Values], shared: dict[str, Values], ids: Coded, sizes: Array, chosen: Array
) -> dict[str, str]:
    """The leaks among features of alternatives and of sets, each with its evidence."""
    if min(chosen.sum(), (~chosen).sum()) < _MIN_ROWS:
        return {}
    found = {name: why for name, values in own.items() if (why := _marking(values, chosen))}
    sizes = sizes[:_SETS_FOR_ECHOES]
    first_sets, first_rows = np.arange(len(sizes)), np.arange(sizes.sum())
    contexts = {
        name: np.repeat(_keys(taken(each, first_sets)), sizes) for name, each in shared.items()
    }
    chosen = chosen[first_rows]
    for other, values in (own | {"id": ids}).items() if shared and not chosen.all() else ():
        keys = _keys(taken(values, first_rows))
        for name, context in contexts.items():
            same = context == keys
            if same[chosen].mean() >= _NEARLY_ALL and same[~chosen].mean() <= 0.5:
                found[name] = f"it repeats the chosen alternative's {other}"
            elif other == "id" and _names_a_loser(same, chosen, sizes):
                found[name] = "it names an alternative of its set, and never the chosen one"
    return found


def refuse(found: dict[str, str], allowed: list[str]) -> None:
    if names := [name for name in found if name not in allowed]:
        reasons = "; ".join(f"{name} gives the choice away: {found[name]}" for name in names)
        raise InputError(
            f"{reasons}. Take out of the spec whatever is not known before the choice, or insist "
            f"with allow_leaks = {allowed + names} under [data]"
        )


def _names_a_loser(same: Array, chosen: Array, sizes: Array) -> bool:
    """As "second best" and "worst" do, in more sets than chance would allow."""
    by_chance = (same / np.repeat(sizes, sizes)).sum()
    return bool(same.sum() >= 0.9 * len(sizes) and by_chance >= 10 and not same[chosen].any())


def _marking(values: Values, chosen: Array) -> str | None:
    coded = isinstance(values, Coded)
    distinct, codes = np.unique(
        values.codes if isinstance(values, Coded) else values, return_inverse=True
    )
    hits, misses = (np.bincount(codes[rows], minlength=len(distinct)) for rows in (chosen, ~chosen))
    # Each way to mark rows: the share that it marks of the chosen, and of the others.
    unusual = 1 - hits[misses.argmax()] / hits.sum(), 1 - misses.max() / misses.sum()
    typical = hits.max() / hits.sum(), misses[hits.argmax()] / misses.sum()
    for of_chosen, of_others in unusual, typical:
        if of_chosen >= _NEARLY_ALL and of_others <= 0.2:
            return f"it marks {of_chosen:.0%} of the chosen rows and {of_others:.1%} of the others"
    if (
        unusual[1] == 0
        and unusual[0] * hits.sum() >= max(_MIN_ROWS, 0.2 * hits.sum())
        and chosen.mean() <= 0.5
    ):
        return "it is the same on every row that was not chosen, and differs only on chosen ones"
    if not coded and np.abs(np.cumsum(hits / hits.sum() - misses / misses.sum())).max() >= 0.995:
        return "one threshold on it parts the chosen rows from the others"
    return None


def _keys(values: Values) -> Array:
    """Numbers that are equal where values are, be they numbers, labels or ids. NaN for a gap."""
    if not isinstance(values, Coded):
        return values
    used, codes = np.unique(values.codes, return_inverse=True)
    levels = [level_of(value) if value != () else "" for value in values.values[used].tolist()]
    keys = [int(each) if each.isdecimal() and len(each) < 16 else hash(each) for each in levels]
    return np.where(np.array(levels, dtype=object) == "", np.nan, np.array(keys, dtype=float))[
        codes
    ]
