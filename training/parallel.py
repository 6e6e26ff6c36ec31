"""Running jobs side by side, each on one thread: threads that wait on a busy machine waste it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib

Result = TypeVar("Result")


def side_by_side(jobs: Sequence[Callable[[], Result]], workers: int) -> Iterator[Result]:
    """Gives each result as it is ready. The processes stay for a while, for the next call."""
    if workers <= 1:
        yield from (job() for job in jobs)
        return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        run = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        yield from run(joblib.delayed(job)() for job in jobs)
