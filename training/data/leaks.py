"""Columns that give the answer away, because they were filled in after the choice.

Only fixed values count as evidence. That the cheapest offer of each set always wins is no leak.
"""

import numpy as np

from service.scoring.encoding import level_of
from service.scoring.errors import InputError
from service.scoring.runtime import Array
from training.data.column import Coded
from training.data.features import Values

MAX_SETS = 5000  # enough to tell
_MIN_ROWS = 20  # of each kind; with fewer, chance could look like a leak
_NEARLY_ALL = 0.98


def find(
    own: dict[str, Values], shared: dict[str, Values], ids: Coded, sizes: Array, chosen: Array
) -> dict[str, str]:
    """The leaks among features of alternatives and of sets, each with its evidence."""
    if min(chosen.sum(), (~chosen).sum()) < _MIN_ROWS:
        return {}
    found = {name: why for name, values in own.items() if (why := _marking(values, chosen))}
    used, codes = np.unique(ids.codes, return_inverse=True)
    echoed = own | {"id": _as_levels(Coded(codes, ids.values[used]))}
    for name, context in shared.items():
        for other, values in echoed.items():
            if _echoes(context, values, sizes, chosen):
                found[name] = f"it repeats the chosen alternative's {other}"
    return found


def refuse(found: dict[str, str], allowed: list[str]) -> None:
    if names := [name for name in found if name not in allowed]:
        reasons = "; ".join(f"{name} gives the choice away: {found[name]}" for name in names)
        raise InputError(
            f"{reasons}. Take out of the spec whatever is not known before the choice, or insist "
            f"with allow_leaks = {allowed + names} under [data]"
        )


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


def _echoes(context: Values, own: Values, sizes: Array, chosen: Array) -> bool:
    """Whether a value of each set, such as the price paid, is that of its chosen row."""
    if isinstance(own, Coded):
        if not isinstance(context, Coded):
            distinct, codes = np.unique(context, return_inverse=True)
            context = _as_levels(Coded(codes, distinct))
        places = {level: at for at, level in enumerate(own.values) if level}
        context = np.array([places.get(level, -1) for level in context.values])[context.codes]
        own = own.codes
    elif isinstance(context, Coded):
        return False
    same = np.repeat(context, sizes) == own
    return bool(same[chosen].mean() >= _NEARLY_ALL and same[~chosen].mean() <= 0.5)


def _as_levels(coded: Coded) -> Coded:
    return Coded(coded.codes, np.array(list(map(level_of, coded.values.tolist())), dtype=object))
