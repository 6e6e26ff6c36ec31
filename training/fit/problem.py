"""What every fit starts from, and what it gives."""

from dataclasses import dataclass, field

import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Folds
from choicerank.training.fit.batches import Batches
from choicerank.training.fit.features import fit_featurizer
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.settings import Shape
from choicerank.training.objective import offsets_of
from choicerank.training.presets import Preset

_SAMPLE_CELLS = 2_000_000  # of the matrix that scaling is fitted to
_MAX_VALIDATION_ROWS = 100_000  # more would slow every check, and decide nothing


class Problem:
    """Featurised sets, with their folds. Validation is on bookings alone."""

    def __init__(self, data: ChoiceSets, folds: Folds, preset: Preset, seed: int) -> None:
        self.data, self.folds, self.preset, self.seed = data, folds, preset, seed
        random = np.random.default_rng(seed)
        sizes = data.sizes(folds.sets)
        count = max(200, int(_SAMPLE_CELLS / (sizes.mean() * data.schema.width)))
        sample = random.permutation(folds.sets)[:count]
        self.featurizer = fit_featurizer(
            data.schema,
            data.matrix(sample),
            offsets_of(data.sizes(sample)),
            plain=preset.plain_features,
        )
        transform = self.featurizer.transform
        self.batches = Batches(data, folds.sets, transform)
        numbers, _, trends = self.batches.widths
        self.shape = Shape(
            members=folds.members,
            numbers=numbers,
            ramps=len(transform.ramps),
            trends=trends,
            levels=self.featurizer.level_count,
            unknown=tuple(transform.categories["first_level"].tolist()),
            sets=len(sizes),
            typical=int(np.quantile(sizes, 0.9, method="higher")),
            longest=int(np.diff(data.offsets).max()),
        )
        is_booked = np.isin(folds.sets, data.booked(folds.sets))
        held = random.permutation(np.flatnonzero(folds.held_out.any(0) & is_booked))
        if not len(held):
            raise InputError("too few sets have a booking to hold some out for validation", "data")
        held = np.sort(held[np.cumsum(sizes[held]) <= max(_MAX_VALIDATION_ROWS, sizes.max())])
        self.validation = Batches(data, folds.sets[held], transform)
        self.click_weight = 0.0
        self.validator = folds.held_out.argmax(0)[held]  # the member that never saw each of those

    def count_clicks(self, weight: float) -> None:
        """From now on, a click is fitted as this part of a booking."""
        self.click_weight = weight
        self.batches.aim_at(self.data.targets(self.folds.sets, weight))

    def nll(self, scores: Array) -> float:
        """Of the validation rows' scores."""
        return self.validation.objective.nll(scores)

    @torch.no_grad()
    def out_of_fold(self, model: ChoiceModel) -> Array:
        """The validation rows' scores, display rank's pull included."""
        scores = np.empty(self.validation.row_count)
        device = model.linear.pull.device
        for batch in self.validation.in_order(model=model):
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
