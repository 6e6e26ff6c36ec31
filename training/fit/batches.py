"""Featurised, padded batches of choice sets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.features import Features, Featurizer

CACHE_CELLS = 200_000_000  # features are kept up to 800 MB, and recomputed beyond
_ROWS_A_PASS = 8192
_CELLS_A_PASS = 1_000_000  # of a pair network: bounds memory, and keeps it near the processor


class Batch(NamedTuple):
    """Tensors are `[set, alternative]`."""

    places: Array  # of its sets among those of the `Batches`
    rows: Array  # of its real alternatives among theirs
    features: Features
    mask: Tensor
    counts: Tensor
    ranks: Tensor | None

    def to(self, device: torch.device) -> "Batch":
        features = Features(*(part.to(device) for part in self.features))
        ranks = None if self.ranks is None else self.ranks.to(device)
        return Batch(*self[:2], features, self.mask.to(device), self.counts.to(device), ranks)

    def scores(self, model: ChoiceModel) -> Tensor:
        """Each member's scores for the sets as they were displayed."""
        scores: Tensor = model(self.features, self.mask)
        return scores if self.ranks is None else scores + model.pull(self.ranks)


class Batches:
    def __init__(self, data: ChoiceSets, sets: Array, featurizer: Featurizer) -> None:
        self.data, self.sets, self.featurizer = data, sets, featurizer
        self.sizes = data.sizes(sets)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        self.counts = data.counts[data.rows(sets)].astype(np.float32)
        self.weights = np.add.reduceat(self.counts, self.offsets[:-1])
        self._cache: Features | None = None
        sample = self.take(np.arange(1)).features
        self.widths = [part.shape[-1] for part in sample]
        if len(self.counts) * sum(self.widths) <= CACHE_CELLS:
            cache = [part.new_empty(len(self.counts), part.shape[-1]) for part in sample]
            for batch in self.in_order(np.arange(len(sets))):
                for whole, part in zip(cache, batch.features, strict=True):
                    whole[batch.rows] = part[batch.mask]
            self._cache = Features(*cache)

    def take(self, places: Array) -> Batch:
        sets = self.sets[places]
        source, real = self.data.grid(sets)
        rows = source - source[:, :1] + self.offsets[places, None]
        mask = torch.from_numpy(real)
        if self._cache is None:
            features = self.featurizer(torch.from_numpy(self.data.matrices(sets)), mask)
        else:
            index = torch.from_numpy(rows.ravel())
            features = Features(
                *(part.index_select(0, index).unflatten(0, rows.shape) for part in self._cache)
            )
        positions = self.data.positions
        ranks = None if positions is None else torch.from_numpy(positions[source].astype(np.int64))
        counts = torch.from_numpy(self.counts[rows] * real)
        return Batch(places, rows[real], features, mask, counts, ranks)

    def in_order(self, places: Array, model: ChoiceModel | None = None) -> Iterator[Batch]:
        """The sets from large to small, as many at a time as suits the model."""
        places = places[np.argsort(-self.sizes[places], kind="stable")]
        cells = model.cells_a_pair() if model else 0
        while len(places):
            size = int(self.sizes[places[0]])
            count = max(1, min(_ROWS_A_PASS // size, _CELLS_A_PASS // max(1, cells * size**2)))
            yield self.take(places[:count])
            places = places[count:]

    def shuffled(self, places: Array, count: int, random: np.random.Generator) -> list[Array]:
        """An epoch's steps: sets of a similar size together, so that little is padding."""
        jittered = self.sizes[places] * random.uniform(0.85, 1.15, len(places))
        steps = np.array_split(places[np.argsort(jittered)], count)
        return [steps[at] for at in random.permutation(len(steps))]

    def nll(self, scores: Array) -> float:
        """Of scores by row."""
        return float(
            -(self.counts @ log_softmax(scores, self.offsets)) / self.counts.sum(dtype=float)
        )

    def lead(self, scores: Array, rival: Array) -> float:
        """By how many standard errors, over sets, the scores' likelihood is above the rival's."""
        gaps = log_softmax(scores, self.offsets) - log_softmax(rival, self.offsets)
        by_set = np.add.reduceat(self.counts * gaps, self.offsets[:-1])
        return float(by_set.mean() * len(by_set) ** 0.5 / (by_set.std() + 1e-12))


def log_softmax(scores: Array, offsets: Array) -> Array:
    """Of scores by row, within each set."""
    starts, sizes = offsets[:-1], np.diff(offsets)
    scores = scores - np.repeat(np.maximum.reduceat(scores, starts), sizes)
    normalised: Array = scores - np.repeat(np.log(np.add.reduceat(np.exp(scores), starts)), sizes)
    return normalised
