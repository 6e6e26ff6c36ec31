"""Layers with a leading `member` axis, so that a whole ensemble trains and scores as one graph."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from choicerank.training.models.features import Features
from choicerank.training.models.settings import Activation, Settings, Shape

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "leaky_relu": F.leaky_relu_,
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
}


class Dense(nn.Module):
    """`[member, set, alternative, inputs]` to `[member, set, alternative, outputs]`."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain / inputs**0.5
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_tracing():  # broadcasting exports as two operations, reshaping as ten
            return x @ self.weight[:, None] + self.bias[:, None]
        return (x.flatten(1, 2) @ self.weight).add_(self.bias).unflatten(1, x.shape[1:3])

    def on_columns(self, x: Tensor) -> Tensor:
        """`[member, inputs, column]`. A lone member drops its axis, which runtimes fuse better."""
        weight, bias = self.weight.transpose(1, 2), self.bias.transpose(1, 2)
        if x.dim() == 2:
            return torch.addmm(bias[0], weight[0], x)
        return (weight @ x).add_(bias)


class Inputs(nn.Module):
    """Numbers joined with an embedding of each category: `[member, set, alternative, width]`."""

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__()
        self.members = shape.members
        self.width = shape.numbers + len(shape.unknown) * settings.embedding
        self.dropout = settings.input_dropout
        self.unknown = nn.Buffer(torch.tensor(shape.unknown, dtype=torch.long))
        self.embeddings = nn.Parameter(
            0.3 * torch.randn(shape.levels, shape.members, settings.embedding)
        )

    def forward(self, features: Features) -> Tensor:
        numbers, levels, _ = features
        dropping = self.training and self.dropout
        x = numbers.expand(self.members, -1, -1, -1) if self.members > 1 else numbers[None]
        if self.embeddings.numel():
            if dropping:  # which trains the unknown level even where no level is rare
                forgotten = torch.rand_like(levels[:, :1], dtype=x.dtype) < self.dropout / 4
                levels = torch.where(forgotten, self.unknown, levels)
            embedded = self.embeddings[levels].permute(3, 0, 1, 2, 4)
            x = torch.cat([x, embedded.flatten(3)], -1)
        # A column is dropped for a whole set, so that its alternatives are still compared fairly.
        if dropping:
            x = x * torch.rand_like(x[:, :, :1]).ge_(self.dropout).div_(1 - self.dropout)
        return x
