"""Trees on a model's features, and the columns that they split on."""

from functools import cached_property

import torch
from lightgbm import Booster
from torch import Tensor, nn

from choicerank.service.scoring.engine.runtime import Stage
from choicerank.service.scoring.engine.trees import load_trees
from choicerank.training.export.trees import trees_graph
from choicerank.training.models.layers import Features, set_mean

_STEPS = (
    2.0**16
)  # in a unit: this rounds away the noise around a zero, where LightGBM likes to split


class Forest(nn.Module):
    def __init__(self, numbers: int, dummies: Tensor) -> None:
        super().__init__()
        self.numbers = numbers  # the first so many: ramps tell a tree nothing new
        self.dummies = nn.Buffer(dummies)  # [level, column]: frequent levels get a column
        self.averaged: Tensor = nn.Buffer(
            torch.zeros(0, dtype=torch.long)
        )  # columns with a set's mean too
        self.boosters: list[Booster] = []
        self.graph, self.splits = b"", 0  # the trees in ONNX, and their size

    def with_trees(self, boosters: list[Booster], weight: float = 1.0) -> "Forest":
        """On the same columns: the mean of these boosters, times the weight."""
        forest = Forest(self.numbers, self.dummies)
        forest.averaged, forest.boosters = self.averaged, boosters
        forest.graph, forest.splits = trees_graph(boosters, weight / len(boosters))
        return forest

    def own_columns(self, features: Features) -> Tensor:
        numbers = features.numbers[..., : self.numbers]
        if not self.dummies.numel():
            return numbers
        return torch.cat(
            [numbers, nn.functional.embedding(features.levels, self.dummies).sum(2)], -1
        )

    def columns(self, features: Features, mask: Tensor | None = None) -> Tensor:
        """`[set, alternative, column]`. Trends come last."""
        parts = [own := self.own_columns(features)]
        if self.averaged.numel():
            values = own.index_select(2, self.averaged)
            parts.append(set_mean(values.double(), mask).float().expand_as(values))
        if features.trends.shape[2]:
            parts.append(features.trends)
        return (torch.cat(parts, -1) * _STEPS).round()

    def forward(self, features: Features, mask: Tensor | None = None) -> Tensor:
        (scores,) = self._scorer(self.columns(features, mask).numpy())
        return torch.from_numpy(scores).float()

    @cached_property
    def _scorer(self) -> Stage:
        return load_trees(self.graph)
