"""What answers a request: a loaded model, or the order as listed."""

import math
from functools import cache, partial
from time import thread_time

import numpy as np

from choicerank.service.api.metrics import REQUEST_SECONDS, REQUESTS, ScoringTimes, size_band
from choicerank.service.api.registry.drift import Drift
from choicerank.service.scoring.decisions.ranking import Arranger
from choicerank.service.scoring.engine.model import Model, Scored
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.requests.request import RequestReader

_LONGEST_TRIAL = 0.004  # seconds; the cost of larger sets is extrapolated


class Scorer:
    """As it stands, it gives every offer the same probability."""

    def __init__(self, release: Release, reader: RequestReader, drift: Drift, name: str) -> None:
        self.release = release
        self.reader = reader
        self.drift = drift
        self.name = name
        self.task = release.task
        self.version = release.version
        self.arranger = Arranger(None)
        self.labels = (self.task, name, self.version)
        self.header = (b"x-model", name.encode())
        self.requests = cache(partial(REQUESTS.labels, *self.labels))
        self.request_seconds = cache(partial(REQUEST_SECONDS.labels, *self.labels))

    def cost(self, size: int) -> float:
        """About how many seconds of CPU a set of this size takes."""
        return 0.0

    def score(self, matrix: Array) -> Scored:
        return Scored(np.full(len(matrix), 1 / max(1, len(matrix))), 0.0, 0.0)


class ModelScorer(Scorer):
    def __init__(self, release: Release, reader: RequestReader, drift: Drift, name: str) -> None:
        super().__init__(release, reader, drift, name)
        self.model = release.model(name)
        self.arranger = Arranger(self.model)
        self._costs = _costs(self.model, release.schema.width, reader.max_alternatives)
        self._times = cache(partial(ScoringTimes, self.labels, self.model))

    def cost(self, size: int) -> float:
        return self._costs[size]

    def score(self, matrix: Array) -> Scored:
        scored = self.model.score(matrix)
        if size := len(matrix):
            if math.isnan(scored.probabilities[0]):  # after a softmax, one NaN makes them all so
                raise ArithmeticError(f"{self.name}@{self.version} gave no probabilities")
            self._times(size_band(size)).observe(scored)
        return scored


def _costs(model: Model, width: int, largest: int) -> list[float]:
    """Seconds for each size up to `largest`, from trials at sizes that double."""
    sizes: list[int] = []
    seconds: list[float] = []
    size = 1
    while size <= min(largest, model.max_alternatives or largest):
        sizes.append(size)
        seconds.append(min(_trial(model, np.zeros((size, width))) for _ in range(2)))
        if seconds[-1] > _LONGEST_TRIAL:
            break
        size *= 2
    every = np.arange(largest + 1)
    growth = 2 if any(each.compares_pairs for each in model.parts()) else 1
    times_the_largest_trial = np.maximum(1, every / sizes[-1])
    return list((np.interp(every, sizes, seconds) * times_the_largest_trial**growth).tolist())


def _trial(model: Model, matrix: Array) -> float:
    started = thread_time()
    model.score(matrix)
    return max(1e-6, thread_time() - started)
