"""What the models have in common. Tensors are `[member, set, alternative]` unless named."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from choicerank.service.scoring.engine.runtime import Runtime
from choicerank.service.scoring.release.manifest import Form, Method, Solver
from choicerank.training.models.forest import Forest
from choicerank.training.models.layers import Features, Projection
from choicerank.training.models.settings import Settings, Shape

PULL_TERMS = 4
_PLENTY = 0.045  # with 500 sets for each column, regularising only harms
ROWS = ("set", "alternative", None)


class Stage(NamedTuple):
    """A function to export. Each input comes as an example, and the names of its free axes."""

    function: Callable[..., Sequence[Tensor]]
    inputs: Sequence[tuple[Tensor, tuple[str | None, ...]]]

    @classmethod
    def on(cls, features: Features, function: Callable[[Features], Sequence[Tensor]]) -> "Stage":
        return cls(lambda *parts: function(Features(*parts)), [(each, ROWS) for each in features])


def pull_basis(ranks: Tensor) -> Tensor:
    """Smooth shapes of display rank, all zero at rank 1: `[..., PULL_TERMS]`."""
    ranks = ranks.float()
    return torch.stack([-ranks.log(), 1 / ranks - 1, ranks**-3 - 1, (1 - ranks) / 10], -1)


def pooled(values: Tensor) -> Tensor:
    """The mean over the members."""
    return values.mean(0) if len(values) > 1 else values.squeeze(0)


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

    searched: ClassVar[tuple[str, ...]] = ()  # the settings that tuning may change
    starts_from_the_logit: ClassVar[bool] = True
    form: Form = "network"
    solver: ClassVar[Solver | None] = None
    method: ClassVar[Method | None] = None
    runtimes: ClassVar[tuple[Runtime, ...]] = ("onnx",)
    max_alternatives: int | None = None

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__()
        self.shape = shape
        self.settings = settings
        self.linear = Linear(shape)
        self.forest: Forest | None = None  # trees, whose scores are added once it is fitted

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return Settings()

    def forward(self, features: Features, mask: Tensor | None = None) -> Tensor:
        """Each member's scores, less those of any trees."""
        utility = self.linear.utility(features)
        return utility + self.linear.trend(features) if self.shape.trends else utility

    def served(self, features: Features, mask: Tensor | None = None) -> Tensor:
        """The ensemble's scores, `[set, alternative]`."""
        scores = pooled(self(features, mask))
        return scores + self.forest(features, mask) if self.forest else scores

    def stages(self, example: Features) -> dict[str, Stage]:
        """The graphs that the server's `form` puts together, so as to give what `served` does."""
        if forest := self.forest:
            return {"network": Stage.on(example, lambda x: [pooled(self(x)), forest.columns(x)])}
        return {"network": Stage.on(example, lambda x: [self.served(x)])}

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

    def __init__(self, shape: Shape, settings: Settings, gains: Tensor | None = None) -> None:
        """`gains` has one for each output of the first layer, by default as wide as the others."""
        super().__init__(shape, settings)
        gains = torch.ones(settings.width) if gains is None else gains
        self._widths = [len(gains), shape.trends]
        self.first = Projection(shape, settings, torch.cat([gains, torch.zeros(shape.trends)]))

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        """The fewer sets there are for each column and level, the stronger the regularisation."""
        columns_a_set = (shape.numbers + 3 * shape.levels) / shape.sets
        scarcity = min(0.7, max(0.0, columns_a_set**0.5 - _PLENTY))
        return Settings(
            learning_rate=1e-2 if shape.members > 1 else 5e-3,
            input_dropout=0.4 * scarcity,
            weight_decay=scarcity,
        )

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        """The model proper, from the first layer's outputs. It never sees a monotone feature."""
        raise NotImplementedError

    def forward(self, features: Features, mask: Tensor | None = None) -> Tensor:
        x, utility, tilt = self.parts(features)
        return self.base(x, utility, mask) + tilt

    def parts(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The first layer's outputs, the logit's utility, and the tilt."""
        x, utility = self.first(features), self.linear.utility(features)
        if not self.shape.trends:
            return x, utility, utility * 0
        # The other features and the context set how much each trend counts.
        x, sensitivity = x.split(self._widths, -1)
        return x, utility, self.linear.trend(features, (2 * sensitivity.tanh()).exp())
