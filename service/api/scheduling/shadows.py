"""Models that score a request after its answer has gone, to be measured against what was served."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from choicerank.service.api.errors import Unavailable
from choicerank.service.api.logs import log
from choicerank.service.api.metrics import SHADOW_DISTANCE, SHADOW_SECONDS, SHADOWS, size_band
from choicerank.service.api.registry.scorers import ModelScorer, Scorer
from choicerank.service.api.scheduling.queues import Lane
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError


class Shadows:
    """A request goes to all the shadows or to none, so that they are timed on the same traffic."""

    def __init__(self) -> None:
        self._lane = Lane("shadow", 1, max_wait=0.05)

    async def score(
        self,
        shadows: Sequence[ModelScorer],
        served: Scorer,
        body: bytes,
        matrix: Array,
        probabilities: Array,
        busy: bool,
    ) -> None:
        def compare_all() -> None:
            for shadow in shadows:
                try:
                    alike = shadow.release is served.release
                    own = matrix if alike else shadow.reader.read(body).matrix
                    outcome = _compare(shadow, own, probabilities)
                except InputError:  # it needs other fields, or takes fewer alternatives
                    outcome = "failed"
                except Exception:
                    outcome = "failed"
                    log.exception("a shadow failed", extra={"model": shadow.name})
                SHADOWS.labels(*shadow.labels, outcome).inc()

        if not len(matrix):
            return
        try:
            if busy:
                raise Unavailable
            await self._lane.run(compare_all, cost=sum(each.cost(len(matrix)) for each in shadows))
        except Unavailable:
            for shadow in shadows:
                SHADOWS.labels(*shadow.labels, "dropped").inc()


def _compare(shadow: ModelScorer, matrix: Array, served: Array) -> str:
    started = perf_counter()
    probabilities = shadow.score(matrix).probabilities
    SHADOW_SECONDS.labels(*shadow.labels, size_band(len(matrix))).observe(perf_counter() - started)
    SHADOW_DISTANCE.labels(*shadow.labels).observe(np.abs(probabilities - served).sum() / 2)
    return "agreed" if probabilities.argmax() == served.argmax() else "disagreed"
