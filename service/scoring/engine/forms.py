"""Models that need more than one run of one graph. A manifest names each model's form."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR, Model
from choicerank.service.scoring.engine.runtime import Array, Stage
from choicerank.service.scoring.release.manifest import Form, ModelEntry

_CELLS_A_BLOCK = 220_000  # a block's activations stay in the processor's cache


class TreeModel(Model):
    """A network's scores, plus those of trees on the columns that it gives."""

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        scores, columns = self.stages["network"](*features)
        return scores + self.stages["trees"](columns)[0], 0.0


class HubModel(Model):
    """A Markov chain that moves between alternatives by way of a few hubs."""

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        scores, rates, arrivals = self.stages["network"](*features)
        started = perf_counter()
        inflows = arrivals @ stationary(rates)[..., None]
        return scores + np.log(inflows[..., 0]).sum(0) / len(rates), perf_counter() - started


class EvolutionModel(Model):
    """A state that evolves under a Hermitian matrix of low rank."""

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        tilt, basis = self.stages["network"](*features)
        started = perf_counter()
        (scores,) = self.stages["solver"](basis)
        return scores + tilt, perf_counter() - started


class PairModel(Model):
    """Compares every pair of alternatives, then solves for the dynamics that this defines."""

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        tilt, utility, left, right = self.stages["network"](*features)
        pairs = self.compare(left, right)
        started = perf_counter()
        solved = self.solve(pairs, utility)
        return solved + tilt, perf_counter() - started

    def solve(self, pairs: Array, utility: Array) -> Array:
        (solved,) = self.stages["solver"](pairs, utility)
        return np.log(stationary(solved)) if self.entry.solver == "linear_solve" else solved

    def compare(self, left: Array, right: Array) -> Array:
        """Sides `[member, width, set, alternative]` to `[output, set, i, j]`, block by block."""
        compare = self.stages["pairs"]
        members, width, sets, size = left.shape
        rows = max(1, _CELLS_A_BLOCK // (members * size * width))
        if rows >= sets * size:
            return compare(left, right)[0]
        # Blocks are copied out at once: each one kept would pin the freed memory around it.
        outputs = 1 if self.entry.solver == "linear_solve" else 2
        pairs, step = np.empty((outputs, sets, size, size), left.dtype), max(1, rows // size)
        for chosen in (slice(at, at + step) for at in range(0, sets, step)):
            others = np.ascontiguousarray(right[:, :, chosen])
            for block in (slice(at, at + rows) for at in range(0, size, rows)):
                (pairs[:, chosen, block],) = compare(left[:, :, chosen, block], others)
        return pairs


class Blend(Model):
    """A weighted sum of its members' scores."""

    def __init__(self, name: str, entry: ModelEntry, features: Stage, members: list[Model]) -> None:
        super().__init__(name, entry, "onnx", features, {}, members[0].prices, members[0].demand)
        self._members = [(member, entry.members[member.name]) for member in members]

    def parts(self) -> list[Model]:
        return [member for member, _ in self._members]

    def scores(self, features: Sequence[Array]) -> tuple[Array, float]:
        total, solver_seconds = np.zeros(features[0].shape[:2]), 0.0
        for member, weight in self._members:
            scores, seconds = member.scores(features)
            total += weight * scores
            solver_seconds += seconds
        return total, solver_seconds


FORMS: dict[Form, type[Model]] = {
    "network": Model,
    "trees": TreeModel,
    "hubs": HubModel,
    "evolution": EvolutionModel,
    "pairs": PairModel,
}


def stationary(rates: Array) -> Array:
    """Of chains `[..., i, j]`, which it overwrites. Standard ONNX has no solve; LAPACK does."""
    size = rates.shape[-1]
    rates.reshape(-1, size * size)[:, :: size + 1] -= rates.sum(-1).reshape(-1, size)
    totals = np.zeros(size)
    rates[..., -1] = totals[-1] = 1
    return np.maximum(np.linalg.solve(rates.mT, totals), PROBABILITY_FLOOR)
