"""One page from two rankings, with each offer credited to the one that supplied it."""

from collections.abc import Sequence

import numpy as np

from choicerank.service.scoring.engine.runtime import Array

NEITHER = -1


def interleave(rankings: Sequence[Array], size: int, leader: int) -> tuple[Array, Array]:
    """The order of all rows, and by row the ranking that is credited, 0 or 1, or `NEITHER`.

    Each round takes the top unshown offer of both rankings. If they differ, the leader's goes
    first; one coin picks the leader for a whole search.
    """
    credits: dict[int, int] = {}
    first, second = (iter(rankings[at].tolist()) for at in (leader, 1 - leader))
    while True:
        ours = next((row for row in first if row not in credits), None)
        theirs = next((row for row in second if row not in credits), None)
        if ours is None or theirs is None:
            break
        credits |= {ours: NEITHER} if ours == theirs else {ours: leader, theirs: 1 - leader}
    rest = (row for row in (*rankings[leader].tolist(), *range(size)) if row not in credits)
    credits |= dict.fromkeys(rest, NEITHER)
    by_row = np.array([credits[row] for row in range(size)], np.int8)
    return np.array(list(credits), np.int64), by_row
