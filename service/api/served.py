"""A release made ready for traffic: checked, warmed, and with its models' costs measured."""

import math
from functools import cache, partial
from time import thread_time

import numpy as np

from choicerank.service.api.drift import Drift
from choicerank.service.api.metrics import REQUEST_SECONDS, REQUESTS, ScoringTimes, size_band
from choicerank.service.experiments.live.assignment import LISTED
from choicerank.service.scoring.engine.model import Model
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import ReleaseError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.requests.readers import reader_for
from choicerank.service.scoring.requests.request import RequestReader

_LONGEST_TRIAL = 0.004  # seconds; the cost of larger sets is extrapolated


class Entrant:
    """Whatever can answer a request. As it stands, it leaves the offers as they were listed."""

    def __init__(self, release: Release, reader: RequestReader, drift: Drift, name: str) -> None:
        self.release = release
        self.reader = reader
        self.drift = drift
        self.name = name
        self.task = release.task
        self.version = release.version
        self.labels = (self.task, name, self.version)
        self.header = (b"x-model", name.encode())
        self.requests = cache(partial(REQUESTS.labels, *self.labels))
        self.request_seconds = cache(partial(REQUEST_SECONDS.labels, *self.labels))

    def cost(self, size: int) -> float:
        """About how many seconds of CPU a set of this size takes."""
        return 0.0

    def probabilities(self, matrices: Array) -> Array:
        """`[set, alternative]`, of sets of one size."""
        return np.full(matrices.shape[:2], 1 / max(1, matrices.shape[1]))

    def check(self, probabilities: Array) -> None:
        """Each set's are checked alone, so that one cannot fail the rest of its batch."""
        # After a softmax, one NaN makes them all so.
        if len(probabilities) and math.isnan(probabilities[0]):
            raise ArithmeticError(f"{self.name}@{self.version} gave no probabilities")


class Served(Entrant):
    def __init__(self, release: Release, reader: RequestReader, drift: Drift, name: str) -> None:
        super().__init__(release, reader, drift, name)
        self.model = release.model(name)
        self._costs = _costs(self.model, release.schema.width, reader.max_alternatives)
        self._times = cache(partial(ScoringTimes, self.labels, self.model))

    def cost(self, size: int) -> float:
        return self._costs[size]

    def probabilities(self, matrices: Array) -> Array:
        scored = self.model.score_batch(matrices)
        if size := matrices.shape[1]:
            self._times(size_band(size)).observe(scored)
        return scored.probabilities


class LoadedRelease:
    def __init__(self, release: Release, max_alternatives: int) -> None:
        check_files(release)
        release.warm()
        reader = reader_for(release, max_alternatives)
        self.drift = Drift(release.task, release.schema)
        self.listed = Entrant(release, reader, self.drift, LISTED)
        self.models = {
            name: Served(release, reader, self.drift, name) for name in release.model_names()
        }
        self.release = release

    def pick(self, name: str | None) -> Served:
        return self.models[self.release.model(name).name]


def check_files(release: Release) -> None:
    if release.task != release.folder.parent.name:
        raise ReleaseError(f"the release {release.folder} belongs to the task {release.task}")
    for name in release.manifest.checksums:
        release.read(name)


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
    power = np.clip(np.log2(seconds[-1] / seconds[-2:][0]), 1, 2)
    costs = np.interp(every, sizes, seconds) * np.maximum(1, every / sizes[-1]) ** power
    return list(costs.tolist())


def _trial(model: Model, matrix: Array) -> float:
    started = thread_time()
    model.score(matrix)
    return max(1e-6, thread_time() - started)
