"""The event loop's backlog, and threads for slow work. Both are measured in seconds of work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic, thread_time
from typing import Any, TypeVar

from choicerank.service.api.errors import Unavailable

T = TypeVar("T")

_MOST_JOBS = 256  # in case their costs are underestimated
_STRICT = 0.2  # of the longest wait


class Backlog:
    """The work that the event loop did while a request stood in line for it.

    Small requests are scored on the loop itself. Each of its turns reads every connection and then
    answers those requests in order, so the queue ahead of one is what this turn has spent so far.
    That is taken as CPU time: a pause of the whole process is no reason to refuse anyone.

    A long line absorbs a burst, but under lasting overload it only delays every answer and refusal.
    So a turn that follows one with refusals is stricter.
    """

    def __init__(self, max_wait: float) -> None:
        self._max_wait = self._allowed = max_wait
        self._turn_started: float | None = None
        self._seconds = 0.0
        self._strict_until = 0.0

    def admit(self) -> float:
        """The seconds of work ahead of a request, unless they are too many."""
        if self._turn_started is None:
            self._start_turn()
        elif self._seconds <= self._allowed:
            self._seconds = thread_time() - self._turn_started
        if self._seconds > self._allowed:
            raise Unavailable
        return self._seconds

    def _start_turn(self) -> None:
        self._turn_started, self._seconds = thread_time(), 0.0
        self._allowed = self._max_wait * (_STRICT if monotonic() < self._strict_until else 1)
        asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._turn_started = None
        self._strict_until = monotonic() + 1 if self._seconds > self._allowed else 0.0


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
