"""What the models have in common. Tensors are `[member, set, alternative]` unless named."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from choicerank.service.scoring.release.manifest import Method, Runtime, Solver
from choicerank.training.models.features import Features
from choicerank.training.models.layers import Dense, Inputs
from choicerank.training.models.settings import Settings, Shape

PADDING = -1e4  # the score of a padded place: no probability, and no NaN in the gradient
PULL_TERMS = 4


def pull_basis(ranks: Tensor) -> Tensor:
    """Smooth shapes of display rank, all zero at rank 1: `[..., PULL_TERMS]`."""
    ranks = ranks.float()
    return torch.stack([-ranks.log(), 1 / ranks - 1, ranks**-3 - 1, (1 - ranks) / 10], -1)


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else scores.masked_fill(~mask, PADDING)


class Linear(nn.Module):
    """The weights of a multinomial logit, each `[member, column]`."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.numbers = nn.Parameter(torch.zeros(shape.members, shape.numbers))
        self.trends = nn.Parameter(torch.zeros(shape.members, shape.trends))
        self.pull = nn.Parameter(torch.zeros(shape.members, PULL_TERMS))
        self.levels = nn.Parameter(torch.zeros(shape.members, shape.levels))

    @torch.no_grad()
    def load(self, weights: Tensor) -> None:
        """From `[member, weight]`, in the order of the parts above."""
        parts = list(self.parameters())
        for part, values in zip(parts, weights.split([p.shape[1] for p in parts], 1), strict=True):
            part.copy_(values)

    def utility(self, features: Features) -> Tensor:
        utility = features.numbers @ self.numbers.t()
        if self.levels.numel():
            utility = utility + F.embedding(features.levels, self.levels.t()).sum(2)
        return utility.permute(2, 0, 1)

    def trend(self, features: Features, scale: Tensor | float = 1.0) -> Tensor:
        """No weight can be negative, which is what makes every model monotone."""
        return (self.trends.abs()[:, None, None] * scale * features.trends).sum(-1)


class ChoiceModel(nn.Module):
    """Gives scores, which are log-probabilities up to a constant."""

    published_settings: ClassVar[Settings | None] = None  # None where there is no paper
    searched: ClassVar[tuple[str, ...]] = ()  # the settings that tuning may change
    solver: ClassVar[Solver | None] = None
    method: Method | None = None
    runtimes: tuple[Runtime, ...] = ("onnx",)
    max_alternatives: int | None = None

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__()
        self.shape = shape
        self.settings = settings
        self.linear = Linear(shape)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return Settings()

    def forward(self, features: Features, mask: Tensor | None = None) -> Tensor:
        """Each member's scores."""
        utility = self.linear.utility(features)
        return utility + self.linear.trend(features) if self.shape.trends else utility

    def served(self, features: Features, mask: Tensor | None = None) -> Tensor:
        """The ensemble's scores, `[set, alternative]`."""
        return self(features, mask).mean(0)

    def cells_a_pair(self) -> int:
        """The activations that each pair of alternatives needs."""
        return 0

    def pull(self, ranks: Tensor) -> Tensor:
        """What display rank adds to the scores. It is fitted with them, and never exported."""
        return (pull_basis(ranks) @ self.linear.pull.T).movedim(-1, 0)


class Network(ChoiceModel):
    """A model fitted by gradient descent: `base`, tilted by the monotone features."""

    searched: ClassVar[tuple[str, ...]] = (
        "learning_rate",
        "batch_size",
        "weight_decay",
        "input_dropout",
    )

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.inputs = Inputs(shape, settings)
        self.sensitivity = Dense(shape.members, self.inputs.width, shape.trends, gain=0)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        """The fewer sets there are for each column and level, the stronger the regularisation."""
        scarcity = min(0.7, ((shape.numbers + 3 * shape.levels) / shape.sets) ** 0.5)
        return Settings(
            learning_rate=1e-2 if shape.members > 1 else 5e-3,
            input_dropout=0.4 * scarcity,
            weight_decay=scarcity,
        )

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        """The model proper. It never sees a monotone feature."""
        raise NotImplementedError

    def forward(self, features: Features, mask: Tensor | None = None) -> Tensor:
        x = self.inputs(features)
        scores = self.base(x, self.linear.utility(features), mask)
        return scores + self.tilt(x, features) if self.shape.trends else scores

    def tilt(self, x: Tensor, features: Features) -> Tensor:
        """The other features and the context set how much each trend counts."""
        return self.linear.trend(features, (2 * self.sensitivity(x).tanh()).exp())
