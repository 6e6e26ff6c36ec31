"""Scoring together the small sets that one turn of the event loop has read.

A graph's run costs far more than one more small set in it. Nothing waits for a batch to fill, so
batches grow only as the load does.
"""

import asyncio
from collections import defaultdict

import numpy as np

from choicerank.service.api.served import Entrant
from choicerank.service.scoring.engine.runtime import Array

_MOST_SECONDS = 0.005  # of scoring put off, which the backlog cannot see


class Batcher:
    def __init__(self) -> None:
        self._waiting = defaultdict[tuple[Entrant, int], dict[asyncio.Future[Array], Array]](dict)
        self._seconds = 0.0

    def score(self, entrant: Entrant, matrix: Array, cost: float) -> asyncio.Future[Array]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        answer = loop.create_future()
        self._waiting[entrant, len(matrix)][answer] = matrix
        self._seconds += cost
        if self._seconds > _MOST_SECONDS:
            self._flush()
        return answer

    def _flush(self) -> None:
        self._seconds = 0.0
        while self._waiting:
            (entrant, _), batch = self._waiting.popitem()
            try:
                scored = entrant.probabilities(np.array(list(batch.values())))
            except Exception as error:
                for answer in batch:
                    if not answer.cancelled():
                        answer.set_exception(error)
            else:
                for answer, probabilities in zip(batch, scored, strict=True):
                    if not answer.cancelled():
                        answer.set_result(probabilities)
