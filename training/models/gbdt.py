"""Boosted trees on the shared features, added to a linear utility."""

import torch
from torch import Tensor

from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.features import Features, set_mean
from choicerank.training.models.settings import Settings, Shape
from choicerank.training.models.trees import Forest

_OFFSET = 16.0  # adding it rounds away the noise around a zero, where LightGBM likes to split


class BoostedTrees(ChoiceModel):
    searched = ("learning_rate", "leaves")

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.forest: Forest | None = None
        self.dummies = torch.zeros(shape.levels, 0)  # [level, column]: frequent levels get a column
        self.pooled = torch.zeros(0, dtype=torch.long)  # the columns whose set means are added

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return Settings(learning_rate=0.1)

    def own_columns(self, features: Features) -> Tensor:
        if not self.dummies.numel():
            return features.numbers
        return torch.cat([features.numbers, self.dummies[features.levels].sum(2)], -1)

    def columns(self, features: Features, mask: Tensor | None) -> Tensor:
        """What the trees split on, `[set, alternative, column]`. Trends come last."""
        own = self.own_columns(features)
        parts = [own]
        if self.pooled.numel():
            values = own.index_select(2, self.pooled)
            parts.append(set_mean(values.double(), mask).float().expand_as(values))
        if self.shape.trends:
            parts.append(features.trends)
        return torch.cat(parts, -1) + _OFFSET - _OFFSET

    def served(self, features: Features, mask: Tensor | None = None) -> Tensor:
        scores = super().served(features, mask)
        if self.forest is None:
            return scores
        return scores + self.forest(self.columns(features, mask).flatten(0, 1)).view_as(scores)
