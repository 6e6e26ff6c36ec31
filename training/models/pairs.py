"""Models that compare every pair of alternatives and then solve for the probabilities."""

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from choicerank.training.models.base import Network
from choicerank.training.models.features import Features
from choicerank.training.models.layers import ACTIVATIONS, Dense
from choicerank.training.models.settings import Settings, Shape

_CELLS_A_BLOCK = 10_000_000


class Comparison(nn.Module):
    """`forward` takes both sides, and gives `[member, output, set, i, j]`."""

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """What each alternative adds as i and as j, `[member, width, set, alternative]`."""
        raise NotImplementedError


class PairNetwork(Comparison):
    """f(c, a_i, a_j). Its first layer is linear, so each side is computed once and then added.

    Pairs run along the last axis: narrow layers, and above all the output, are far quicker so.
    """

    def __init__(self, members: int, inputs: int, outputs: int, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.members, self.width, self.outputs = members, width, outputs
        self.columns = (members, width, -1) if members > 1 else (width, -1)
        self.activation = ACTIVATIONS[settings.activation]
        self.dropout = settings.dropout
        self.first = Dense(members, inputs, 2 * width)
        self.hidden = nn.ModuleList(
            Dense(members, width, width) for _ in range(settings.layers - 1)
        )
        self.output = Dense(members, width, outputs, gain=1.0 if settings.published else 0.1)

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        both = self.first(x).permute(0, 3, 1, 2).contiguous()
        left, right = both.split(self.width, 1)
        return left, right

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        if self.training and left.shape[2] > left.shape[3]:  # sums are slow on a short last axis
            sums = left.mT.contiguous()[:, :, :, None] + right.mT.contiguous()[:, :, None]
            return self._later_layers(sums).movedim(-1, 2).contiguous()
        return self._later_layers(left[..., None] + right[:, :, :, None])

    def _later_layers(self, sums: Tensor) -> Tensor:
        x = self.activation(sums).reshape(self.columns)
        for layer in cast(Iterable[Dense], self.hidden):
            x = self.activation(layer.on_columns(self._dropped(x)))
        x = self.output.on_columns(self._dropped(x))
        return x.reshape(self.members, self.outputs, -1, sums.shape[3], sums.shape[4])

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
        width = 64 if shape.members == 1 else 32 if shape.typical <= 10 else 16
        return replace(super().default_settings(shape), width=width)

    def cells_a_pair(self) -> int:
        return self.shape.members * self.settings.width

    def comparison(self) -> Comparison:
        return PairNetwork(self.shape.members, self.inputs.width, self.outputs, self.settings)

    def solve(self, pairs: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        """`[output, set, i, j]` and `[set, alternative]` to log-probabilities."""
        raise NotImplementedError

    def exported_solver(self, pairs: Tensor, utility: Tensor) -> Tensor:
        return self.solve(pairs, utility, None)

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        pairs = self._in_blocks(*self.pairs.sides(x)).transpose(0, 1).flatten(1, 2)
        mask = None if mask is None else mask.repeat(self.shape.members, 1)
        return self.solve(pairs, utility.flatten(0, 1), mask).view_as(utility)

    def _in_blocks(self, left: Tensor, right: Tensor) -> Tensor:
        """A large set's activations would take gigabytes, so the backward pass recomputes them."""
        size = left.shape[3]
        rows = max(1, _CELLS_A_BLOCK // (self.cells_a_pair() * size))
        if rows >= size:
            return cast(Tensor, self.pairs(left, right))
        blocks = left.split(rows, 3)
        parts = [checkpoint(self.pairs, block, right, use_reentrant=False) for block in blocks]
        return torch.cat(parts, 3)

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
        return torch.mean(values, 0) if self.shape.members > 1 else values[0]
