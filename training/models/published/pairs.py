"""Models that compare every pair of alternatives and then solve for the probabilities."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from choicerank.training.models.base import ROWS, Stage
from choicerank.training.models.layers import Features, Perceptron
from choicerank.training.models.published.base import PublishedNetwork
from choicerank.training.models.settings import Settings, Shape

_CELLS_A_BLOCK = 10_000_000


class PairModel(PublishedNetwork):
    """It has one member. Its sides, as i and as j, are `[1, width, set, alternative]`."""

    form = "pairs"

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        """`[output, set, i, j]`"""
        raise NotImplementedError

    def solve(self, pairs: Tensor, mask: Tensor | None) -> Tensor:
        """To log-probabilities."""
        raise NotImplementedError

    def exported_solver(self, pairs: Tensor) -> Tensor:
        return self.solve(pairs, None)

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        """A large set's activations would take gigabytes, so the backward pass recomputes them."""
        left, right = self.sides(x)
        rows = max(1, _CELLS_A_BLOCK // (self.cells_a_pair() * left.shape[3]))
        if rows >= left.shape[3]:
            return self.solve(self.compare(left, right), mask)[None]
        blocks = left.split(rows, 3)
        parts = [checkpoint(self.compare, each, right, use_reentrant=False) for each in blocks]
        return self.solve(torch.cat(parts, 2), mask)[None]

    def stages(self, example: Features) -> dict[str, Stage]:
        def each_alone(features: Features) -> list[Tensor]:
            x, utility, tilt = self.parts(features)
            return [tilt[0], utility[0], *self.sides(x)]

        _, utility, left, right = each_alone(example)
        sides = [(left, (None, None, "set", "block")), (right, (None, None, "set", "alternative"))]
        pairs = self.compare(left, right), (None, "set", "alternative", "alternative")
        return {
            "network": Stage.on(example, each_alone),
            "pairs": Stage(lambda *sides: [self.compare(*sides)], sides),
            "solver": Stage(lambda x, _: [self.exported_solver(x)], [pairs, (utility, ROWS[:2])]),
        }


class PairNetwork(PairModel):
    """f(c, a_i, a_j). Its first layer is linear, so each side is computed once and then added."""

    searched = (*PairModel.searched, "layers", "width", "activation")
    outputs: ClassVar[int]

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings, gains=torch.ones(2 * settings.width))
        self.later_layers = Perceptron(1, settings, self.outputs, gain=1.0)

    def cells_a_pair(self) -> int:
        return self.settings.width

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        left, right = x.permute(0, 3, 1, 2).chunk(2, 1)
        return left.contiguous(), right.contiguous()

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        sums = left[0].permute(1, 2, 0)[:, :, None] + right[0].permute(1, 2, 0)[:, None]
        outputs: Tensor = self.later_layers(sums)
        return outputs.permute(3, 0, 1, 2)
