"""Timing rivals in turns, so that whatever else the machine does falls on all alike."""

import timeit
from collections.abc import Callable, Mapping

import numpy as np


def in_turns(
    work: Mapping[str, Callable[[], object]], rounds: int = 9, seconds: float = 0.03
) -> dict[str, float]:
    """Each one's median microseconds."""
    for call in work.values():
        call()
    counts = {name: int(seconds / timeit.timeit(call, number=1)) + 1 for name, call in work.items()}
    found = [
        [timeit.timeit(work[name], number=count) / count for name, count in counts.items()]
        for _ in range(rounds)
    ]
    return dict(zip(work, (1e6 * np.median(found, 0)).tolist(), strict=True))
