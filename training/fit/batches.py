"""Featurised, padded batches of choice sets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from choicerank.service.scoring.engine.features import Transform
from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.layers import Features
from choicerank.training.objective import Objective, offsets_of

CACHE_CELLS = 150_000_000  # features are kept up to 600 MB, and recomputed beyond
_ROWS_A_PASS = 8192
_CELLS_A_PASS = 1_000_000  # of a pair network: bounds memory, and keeps it near the processor


class Batch(NamedTuple):
    """Tensors are `[set, alternative]`."""

    places: Array  # of its sets among those of the `Batches`
    rows: Array  # of its real alternatives among theirs
    features: Features
    mask: Tensor
    targets: Array
    ranks: Tensor | None

    def to(self, device: torch.device) -> "Batch":
        features = Features(*(part.to(device) for part in self.features))
        ranks = None if self.ranks is None else self.ranks.to(device)
        return self._replace(features=features, mask=self.mask.to(device), ranks=ranks)

    def scores(self, model: ChoiceModel) -> Tensor:
        """Each member's scores for the sets as they were displayed."""
        scores: Tensor = model(self.features, self.mask)
        return scores if self.ranks is None else scores + model.pull(self.ranks)


class Batches:
    """Some sets of the data. `objective` has their targets, at first their bookings alone."""

    def __init__(self, data: ChoiceSets, sets: Array, transform: Transform) -> None:
        self.data, self.sets, self.transform = data, sets, transform
        self.sizes = data.sizes(sets)
        self.objective = Objective.of_sizes(data.targets(sets), self.sizes)
        self.offsets = self.objective.offsets
        self.row_count = int(self.offsets[-1])
        sample = self._features(sets[:1])
        self.widths = [part.shape[1] for part in sample]
        self._cache: list[Array] | None = None
        if self.row_count * sum(self.widths) <= CACHE_CELLS:
            self._cache = [np.empty((self.row_count, p.shape[1]), p.dtype) for p in sample]
            start = 0
            for block in map(self._features, data.in_blocks(sets)):
                for whole, part in zip(self._cache, block, strict=True):
                    whole[start : start + len(part)] = part
                start += len(block[0])

    def aim_at(self, targets: Array) -> None:
        self.objective = Objective(targets, self.offsets)

    def take(self, places: Array) -> Batch:
        source, real = self.data.grid(self.sets[places])
        within = source - source[:, :1]
        rows = within + self.offsets[places, None]
        if self._cache is None:
            among_these = within + offsets_of(self.sizes[places])[:-1, None]
            parts = [part[among_these] for part in self._features(self.sets[places])]
        else:
            parts = [part.take(rows, 0) for part in self._cache]
        positions = self.data.positions
        ranks = None if positions is None else torch.from_numpy(positions[source].astype(np.int64))
        features = Features(*(torch.from_numpy(np.asarray(part)) for part in parts))
        targets = self.objective.targets[rows] * real
        return Batch(places, rows[real], features, torch.from_numpy(real), targets, ranks)

    def in_order(
        self, places: Array | None = None, model: ChoiceModel | None = None
    ) -> Iterator[Batch]:
        """The sets from large to small, as many at a time as suits the model."""
        places = np.arange(len(self.sets)) if places is None else places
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

    def sample(self, max_rows: float, seed: int) -> Array:
        """The places of as many random sets as fit, in order."""
        order = np.random.default_rng(seed).permutation(len(self.sets))
        return np.sort(order[np.cumsum(self.sizes[order]) <= max(max_rows, self.sizes.max())])

    def rows_of(self, places: Array) -> Array:
        """Marks the rows of these sets."""
        return np.repeat(np.isin(np.arange(len(self.sets)), places), self.sizes)

    def _features(self, sets: Array) -> tuple[Array, Array, Array]:
        return self.transform.of_rows(self.data.matrix(sets), offsets_of(self.data.sizes(sets)))
