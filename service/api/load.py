"""Where work runs, and when it is refused. Both queues are measured in seconds of work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import thread_time
from typing import Any, TypeVar

from service.api.errors import Unavailable

T = TypeVar("T")

_MOST_JOBS = 256  # in case their costs are underestimated


class Backlog:
    """The work that the event loop did while a request stood in line for it.

    Small requests are scored on the loop itself. Each of its turns reads every connection and then
    answers those requests in order, so the queue ahead of one is what this turn has spent so far.
    That is taken as CPU time: a pause of the whole process is no reason to refuse anyone.
    """

    def __init__(self) -> None:
        self._turn_started: float | None = None

    def seconds(self) -> float:
        if self._turn_started is None:
            self._turn_started = thread_time()
            asyncio.get_running_loop().call_soon(self._end_turn)
            return 0.0
        return thread_time() - self._turn_started

    def _end_turn(self) -> None:
        self._turn_started = None


class Lane:
    """Threads for slow work, behind a queue that refuses at once what it could not start soon."""

    def __init__(self, name: str, threads: int, max_wait: float) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._threads = threads
        self._max_wait = max_wait
        self._jobs = 0
        self._seconds = 0.0

    @property
    def busy(self) -> bool:
        return self._jobs >= self._threads

    async def run(self, work: Callable[..., T], *arguments: Any, cost: float = 0.25) -> T:
        """`cost` is the seconds that the work is expected to take."""
        if self.busy and (self._seconds > self._max_wait or self._jobs >= _MOST_JOBS):
            raise Unavailable
        self._jobs += 1
        self._seconds += cost
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)
        finally:
            self._jobs -= 1
            self._seconds -= cost
