"""Layers with a leading `member` axis, so that a whole ensemble trains and scores as one graph."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from choicerank.training.models.settings import Activation, Settings, Shape

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "leaky_relu": F.leaky_relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
PADDING = -1e4  # the score of a padded place: no probability, and no NaN in the gradient


class Features(NamedTuple):
    """Each is `[set, alternative, column]`."""

    numbers: Tensor
    levels: Tensor  # rows of one table that holds the levels of all categories
    trends: Tensor  # of monotone features: a better value raises its own and lowers the others'


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else scores.masked_fill(~mask, PADDING)


def set_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Over the alternatives of `[..., set, alternative, column]`, leaving out padding."""
    if mask is None:
        return values.mean(-2, keepdim=True)
    weights = (mask / mask.sum(-1, keepdim=True, dtype=values.dtype))[..., None]
    return (values * weights).sum(-2, keepdim=True)


def dropped(x: Tensor, share: float) -> Tensor:
    """A column is dropped for a whole set, so that its alternatives are still compared fairly."""
    return x * torch.rand_like(x[..., :1, :]).ge_(share).div_(1 - share) if share else x


def _uniform(*shape: int, inputs: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) * gain / inputs**0.5)


def _times(x: Tensor, weight: Tensor) -> Tensor:
    """Each member's rows by its own weights, in the way that is quickest where it will run."""
    if len(weight) == 1:
        return x @ weight[0]
    if torch.compiler.is_exporting():  # broadcasting exports as one operation, reshaping as ten
        return x @ weight[:, None]
    return (x.flatten(1, 2) @ weight).unflatten(1, x.shape[1:3])


class Dense(nn.Module):
    """`[member, set, alternative, inputs]` to `[member, set, alternative, outputs]`."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = _uniform(members, inputs, outputs, inputs=inputs, gain=gain)
        self.bias = _uniform(members, 1, outputs, inputs=inputs, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        return _times(x, self.weight) + (
            self.bias[0, 0] if len(self.bias) == 1 else self.bias[:, None]
        )


class Projection(nn.Module):
    """The first layer, from numbers and embedded levels to `[member, set, alternative, outputs]`.

    All members read the same numbers, so that is one wide product. `gains` scales each output's
    starting weights.
    """

    def __init__(self, shape: Shape, settings: Settings, gains: Tensor) -> None:
        super().__init__()
        members, embedded = shape.members, len(shape.unknown) * settings.embedding
        inputs = shape.numbers + embedded
        self.members, self.dropout = members, settings.input_dropout
        self.unknown = nn.Buffer(torch.tensor(shape.unknown, dtype=torch.long))
        self.embeddings = nn.Parameter(
            0.3 * torch.randn(shape.levels, members * settings.embedding)
        )
        self.weight = _uniform(shape.numbers, members * len(gains), inputs=inputs)
        self.bias = _uniform(members * len(gains), inputs=inputs)
        self.level_weight = _uniform(members, embedded, len(gains), inputs=inputs)
        with torch.no_grad():
            for each in self.weight, self.bias, self.level_weight:
                each.view(-1, len(gains)).mul_(gains)

    def forward(self, features: Features) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        x = self._by_member(F.linear(dropped(features.numbers, dropout), self.weight.T, self.bias))
        if not self.embeddings.numel():
            return x
        levels = features.levels
        if dropout:  # which trains the unknown level even where no level is rare
            forgotten = torch.rand_like(levels[:, :1], dtype=x.dtype) < dropout / 4
            levels = torch.where(forgotten, self.unknown, levels)
        embedded = dropped(
            self._by_member(F.embedding(levels, self.embeddings)).flatten(3), dropout
        )
        return _times(embedded, self.level_weight) + x

    def _by_member(self, x: Tensor) -> Tensor:
        return x[None] if self.members == 1 else x.unflatten(-1, (self.members, -1)).movedim(-2, 0)


class Perceptron(nn.Module):
    """What follows a projection: its activation, further hidden layers, and a linear output."""

    def __init__(self, members: int, settings: Settings, outputs: int, gain: float = 0.1) -> None:
        super().__init__()
        width = settings.width
        self.activation, self.dropout = ACTIVATIONS[settings.activation], settings.dropout
        hidden = (Dense(members, width, width) for _ in range(settings.layers - 1))
        self.layers = nn.ModuleList([*hidden, Dense(members, width, outputs, gain)])

    def forward(self, x: Tensor) -> Tensor:
        for layer in cast(Iterable[Dense], self.layers):
            x = layer(dropped(self.activation(x), self.dropout if self.training else 0.0))
        return x
