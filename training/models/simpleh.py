"""SimpleH (Tiblias, 2023): H-Net's dynamics, with a linear comparison that ignores the context."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from choicerank.training.models.base import Network
from choicerank.training.models.hnet import HamiltonianModel
from choicerank.training.models.layers import Dense
from choicerank.training.models.pairs import Comparison
from choicerank.training.models.settings import PUBLISHED


class LinearComparison(Comparison):
    """δ + w·(a_i - a_j) as published; by default δ + i·w·(a_i - a_j), Hermitian as it stands."""

    def __init__(self, members: int, inputs: int, *, published: bool) -> None:
        super().__init__()
        self.score = Dense(members, inputs, 1, gain=0.1)
        self.delta = nn.Parameter(torch.full((members, 1, 1, 1), 0.1))
        self.real = nn.Buffer(torch.tensor([1.0, 0.0]).view(2, 1, 1))
        self.axis = nn.Buffer(torch.tensor([1.0, 0.0] if published else [0.0, 1.0]).view(2, 1, 1))

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        score = self.score(x).permute(0, 3, 1, 2) * self.axis
        return score + self.delta * self.real, -score

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return left[..., None] + right[:, :, :, None]


class SimpleH(HamiltonianModel):
    published_settings = replace(PUBLISHED, learning_rate=1e-2, max_epochs=50)
    searched = Network.searched
    time = math.pi / 2

    def cells_a_pair(self) -> int:
        return 6 * self.shape.members

    def comparison(self) -> Comparison:
        published = self.settings.published
        return LinearComparison(self.shape.members, self.inputs.width, published=published)
