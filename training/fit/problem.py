"""What every fit starts from, and what it gives."""

from dataclasses import dataclass, field

import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Folds
from choicerank.training.fit.batches import Batches
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.features import Featurizer
from choicerank.training.models.settings import Shape

_SAMPLE_CELLS = 10_000_000  # of the padded matrices that scaling is fitted to
_MAX_VALIDATION_ROWS = 200_000  # more would slow every check, and decide nothing


class Problem:
    """Featurised sets, with their folds."""

    def __init__(self, data: ChoiceSets, folds: Folds, *, published: bool, seed: int) -> None:
        self.folds, self.published, self.seed = folds, published, seed
        random = np.random.default_rng(seed)
        sizes = data.sizes(folds.sets)
        count = max(1, _SAMPLE_CELLS // (int(sizes.max()) * max(data.schema.width, 1)))
        sample = random.permutation(folds.sets)[:count]
        matrices, mask = data.matrices(sample), data.grid(sample)[1]
        self.featurizer = Featurizer(
            data.schema, torch.from_numpy(matrices), torch.from_numpy(mask), published=published
        )
        self.batches = Batches(data, folds.sets, self.featurizer)
        numbers, _, trends = self.batches.widths
        self.shape = Shape(
            members=folds.members,
            numbers=numbers,
            trends=trends,
            levels=self.featurizer.level_count,
            unknown=tuple(self.featurizer.unknown.tolist()),
            sets=len(sizes),
            typical=int(np.quantile(sizes, 0.9, method="higher")),
            longest=int(np.diff(data.offsets).max()),
        )
        held = random.permutation(np.flatnonzero(folds.held_out.any(0)))
        held = np.sort(held[np.cumsum(sizes[held]) <= max(_MAX_VALIDATION_ROWS, sizes.max())])
        self.validation = Batches(data, folds.sets[held], self.featurizer)
        self.validator = folds.held_out.argmax(0)[held]  # the member that never saw each of those

    @torch.no_grad()
    def out_of_fold(self, model: ChoiceModel) -> Array:
        """The validation rows' scores, display rank's pull included."""
        scores = np.empty(len(self.validation.counts))
        device = model.linear.pull.device
        for batch in self.validation.in_order(np.arange(len(self.validator)), model):
            found = batch.to(device).scores(model).cpu()
            own = found[self.validator[batch.places], np.arange(len(batch.places))]
            scores[batch.rows] = own[batch.mask].numpy()
        return scores


@dataclass(kw_only=True)
class Fitted:
    model: ChoiceModel
    scores: Array  # of the validation rows
    nll: float  # of those scores
    steps: int = 0  # or trees, at the best check
    train_curve: list[float] = field(default_factory=list)
    validation_curve: list[float] = field(default_factory=list)
