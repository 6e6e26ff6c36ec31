"""SimpleH (Tiblias, 2023): H-Net's dynamics, with a linear comparison that ignores the context."""

import math

import torch
from torch import Tensor, nn

from choicerank.training.models.hnet import Evolution, HamiltonianNetwork
from choicerank.training.models.settings import Settings, Shape

TIME = math.pi / 2


class SimpleH(HamiltonianNetwork):
    """H_ij = 2t·(δ + i·w·(a_i - a_j))/n, which has rank one, from a uniform state."""

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings, gains=torch.tensor([0.1]))
        self.delta = nn.Parameter(torch.full((shape.members, 1, 1, 1), 0.1))
        self.evolution = Evolution(rank=1)

    def state_and_factors(self, x: Tensor, utility: Tensor) -> tuple[Tensor, Tensor]:
        ones = torch.ones_like(x)
        # A constant in w·a cancels, but would cost digits.
        return ones[..., 0], torch.cat([ones * TIME, ones * self.delta, -2 * (x - x[:, :, :1])], -1)
