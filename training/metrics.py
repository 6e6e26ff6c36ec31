"""How well probabilities, or a bare ordering, predict the choices made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.objective import Objective
from choicerank.training.report.evidence import METRICS, SetScores

Metrics = dict[str, dict[str, float]]  # by model, then by metric

_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Outcomes:
    """The choices of some sets. Predictions come by row, one set after another."""

    counts: Array
    sizes: Array
    listed: Array

    @classmethod
    def of(cls, data: ChoiceSets, sets: Array) -> "Outcomes":
        rows = data.rows(sets)
        return cls(data.targets(sets).astype(np.float64), data.sizes(sets), data.listed[rows])

    @cached_property
    def objective(self) -> Objective:
        return Objective.of_sizes(self.counts, self.sizes)

    def losses(self, predicted: Array) -> Array:
        return self.objective.losses(np.log(predicted.clip(_LEAST_PROBABILITY)))

    def baselines(self) -> dict[str, tuple[Array, bool]]:
        """Each baseline's prediction, and whether that is a probability or only an order."""
        return {
            "uniform": (1 / np.repeat(self.sizes, self.sizes), True),
            "as listed": (-self.listed.astype(np.float64), False),
        }

    def by_set(self, values: Array) -> Array:
        return self.objective.by_set(values)

    def score(self, predicted: Array, probabilities: bool = True) -> SetScores:
        """A tie counts as the mean over all its orders, so that it never flatters a score."""
        weight = self.by_set(self.counts)
        ahead, tied = self._standing(predicted)
        harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, self.sizes.max() + 1))])

        def mean(values: Array) -> Array:
            return self.by_set(self.counts * values) / weight

        return SetScores(
            weight=weight,
            nll=self.losses(predicted) / weight if probabilities else None,
            top1=mean(_within(1, ahead, tied)),
            top5=mean(_within(5, ahead, tied)),
            mrr=mean((harmonic[ahead + tied] - harmonic[ahead]) / tied),
        )

    def top_n(self, predicted: Array, places: int = 25) -> list[float]:
        chosen = self.counts > 0
        ahead, tied = (part[chosen] for part in self._standing(predicted))
        return [
            float(np.average(_within(n, ahead, tied), weights=self.counts[chosen]))
            for n in range(1, min(places, self.sizes.max()) + 1)
        ]

    def _standing(self, predicted: Array) -> tuple[Array, Array]:
        """For each row, how many of its set are ahead of it, and how many tie, itself included."""
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes) * len(predicted)
        keys = owner + np.unique(-predicted, return_inverse=True)[1]
        ordered = np.sort(keys)
        first, last = np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, "right")
        return first - np.searchsorted(ordered, owner), last - first


def _within(places: int, ahead: Array, tied: Array) -> Array:
    return np.clip((places - ahead) / tied, 0, 1)


def summarise(scores: SetScores) -> dict[str, float]:
    """Means over choices."""
    found = {name: getattr(scores, name) for name in METRICS}
    return {
        name: float(np.average(values, weights=scores.weight))
        for name, values in found.items()
        if values is not None
    }
