"""Models that compare every pair of alternatives and then solve for the probabilities."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.models.base import Network
from training.models.features import Features
from training.models.layers import ACTIVATIONS, Dense
from training.models.settings import Settings, Shape


class PairNetwork(nn.Module):
    """f(c, a_i, a_j). Its first layer is linear, so each side is computed once and then added."""

    def __init__(self, members: int, inputs: int, outputs: int, settings: Settings) -> None:
        super().__init__()
        self.width, self.outputs = settings.width, outputs
        self.rows = (members, -1, self.width) if members > 1 else (-1, self.width)
        self.activation = ACTIVATIONS[settings.activation]
        self.dropout = settings.dropout
        self.left = Dense(members, inputs, self.width)
        self.right = Dense(members, inputs, self.width)
        hidden = [Dense(members, self.width, self.width) for _ in range(settings.layers - 1)]
        self.output = Dense(members, self.width, outputs, gain=1.0 if settings.published else 0.1)
        self.layers = nn.ModuleList([*hidden, self.output])

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.left(x), self.right(x)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """`[member, set, i, width]` and `[member, set, j, width]` to `[member, set, i, j, out]`."""
        x = self.activation(left[:, :, :, None] + right[:, :, None]).reshape(self.rows)
        *hidden, output = self.layers.children()
        for layer in hidden:
            x = self.activation(layer.on_rows(self._dropped(x)))
        return output.on_rows(self._dropped(x)).reshape(*left.shape[:3], -1, self.outputs)

    def _dropped(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.dropout) if self.training and self.dropout else x


class PairModel(Network):
    """An ensemble is served by averaging its members' comparisons, so that it is solved once."""

    searched = (*Network.searched, "layers", "width", "activation")
    outputs: ClassVar[int]

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.pairs = self.comparison()

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        # The cost is members × pairs × width, so an ensemble over large sets is kept narrow.
        return Settings(width=64 if shape.members == 1 else 32 if shape.typical <= 10 else 16)

    def cells_a_pair(self) -> int:
        return self.shape.members * self.settings.width

    def comparison(self) -> nn.Module:
        return PairNetwork(self.shape.members, self.inputs.width, self.outputs, self.settings)

    def solve(self, pairs: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        """`[set, i, j, output]` and `[set, alternative]` to log-probabilities."""
        raise NotImplementedError

    def exported_solver(self, pairs: Tensor, utility: Tensor) -> Tensor:
        return self.solve(pairs, utility, None)

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        pairs = self.pairs(*self.pairs.sides(x)).flatten(0, 1)
        mask = None if mask is None else mask.repeat(self.shape.members, 1)
        return self.solve(pairs, utility.flatten(0, 1), mask).view_as(utility)

    def prepared(self, features: Features) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """All that takes one alternative at a time: the tilt, the utility and the two sides."""
        x, utility = self.inputs(features), self.pooled(self.linear.utility(features))
        tilt = self.pooled(self.tilt(x, features)) if self.shape.trends else utility * 0
        return tilt, utility, *self.pairs.sides(x)

    def compared(self, left: Tensor, right: Tensor) -> Tensor:
        return self.pooled(self.pairs(left, right))

    def served(self, features: Features, mask: Tensor | None = None) -> Tensor:
        tilt, utility, left, right = self.prepared(features)
        return self.solve(self.compared(left, right), utility, mask) + tilt

    def pooled(self, values: Tensor) -> Tensor:
        return torch.mean(values, 0) if self.shape.members > 1 else values.squeeze(0)
