"""The likelihood, in which every model's scores meet the targets.

A row's target is how often it was chosen: its bookings, a part of a booking for a click, and all of
it times its set's weight. Within a set, the probabilities are the softmax of the scores.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array


class Slope(NamedTuple):
    """The loss, and by row its first derivative and its probability."""

    loss: float
    gradient: Array
    probabilities: Array
    expected: Array  # the targets that the probabilities lead one to expect

    @property
    def curvature(self) -> Array:
        """The Hessian's diagonal."""
        curvature: Array = self.expected * (1 - self.probabilities)
        return curvature


@dataclass(frozen=True)
class Objective:
    """Set k is the rows `offsets[k]:offsets[k + 1]`. Scores come by row."""

    targets: Array
    offsets: Array

    @classmethod
    def of_sizes(cls, targets: Array, sizes: Array) -> "Objective":
        return cls(targets, offsets_of(sizes))

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @property
    def total(self) -> float:
        return float(self.targets.sum(dtype=np.float64))

    def by_set(self, values: Array) -> Array:
        return np.add.reduceat(values, self.offsets[:-1])

    def log_probabilities(self, scores: Array) -> Array:
        return _log_softmax(scores.astype(np.float64, copy=False), self.offsets)

    def losses(self, scores: Array) -> Array:
        """Each set's negative log-likelihood."""
        return -self.by_set(self.targets * self.log_probabilities(scores))

    def nll(self, scores: Array) -> float:
        """The mean loss of a choice."""
        return float(self.losses(scores).sum() / self.total)

    def slope(self, scores: Array) -> Slope:
        targets = self.targets.astype(np.float64, copy=False)
        return Slope(*_slope(scores.astype(np.float64, copy=False), targets, self.offsets))


def offsets_of(sizes: Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes)])


def standard_score(gains: Array) -> float:
    """By how many standard errors the mean of these is above zero."""
    return float(gains.mean() * len(gains) ** 0.5 / (gains.std() + 1e-12))


@kernel
def _exponentiate(scores: Array, start: int, stop: int, out: Array) -> float:
    """Writes a set's probabilities, and gives the logarithm of the sum of exp(scores)."""
    highest, total = scores[start:stop].max(), 0.0
    for row in range(start, stop):
        out[row] = np.exp(scores[row] - highest)
        total += out[row]
    for row in range(start, stop):
        out[row] /= total
    return float(highest + np.log(total))


@kernel
def _log_softmax(scores: Array, offsets: Array) -> Array:
    out = np.empty(len(scores))
    for at in range(len(offsets) - 1):
        log_total = _exponentiate(scores, offsets[at], offsets[at + 1], out)
        for row in range(offsets[at], offsets[at + 1]):
            out[row] = scores[row] - log_total
    return out


@kernel
def _slope(scores: Array, targets: Array, offsets: Array) -> tuple[float, Array, Array, Array]:
    loss, probabilities, expected = 0.0, np.empty(len(scores)), np.empty(len(scores))
    for at in range(len(offsets) - 1):
        start, stop = offsets[at], offsets[at + 1]
        log_total = _exponentiate(scores, start, stop, probabilities)
        choices = targets[start:stop].sum()
        for row in range(start, stop):
            loss += targets[row] * (log_total - scores[row])
            expected[row] = choices * probabilities[row]
    return loss, expected - targets, probabilities, expected
