"""The Pointer Transformer (Tiblias, 2023): self-attention over one token an alternative."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from choicerank.training.models.base import Network
from choicerank.training.models.layers import Dense, masked
from choicerank.training.models.settings import Settings, Shape


class Block(nn.Module):
    def __init__(self, members: int, settings: Settings, inner: int) -> None:
        super().__init__()
        width = settings.width
        self.width, self.heads = width, settings.heads
        self.dropout = nn.Dropout(settings.dropout)
        self.query, self.key, self.value = (Dense(members, width, width) for _ in range(3))
        self.merge = Dense(members, width, width)
        self.expand = Dense(members, width, inner)
        self.contract = Dense(members, inner, width)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`[member, set, alternative, width]`, in and out."""
        x = x + self.dropout(self.merge(self._attend(F.layer_norm(x, [self.width]), mask)))
        return x + self.dropout(self.contract(self.expand(F.layer_norm(x, [self.width])).relu()))

    def _attend(self, x: Tensor, mask: Tensor | None) -> Tensor:
        width = self.width // self.heads
        query, key, value = self.query(x) * width**-0.5, self.key(x), self.value(x)
        # Only keys are masked, so no row of attention is empty.
        keys = None if mask is None else mask[:, None]
        heads = [
            masked(query[..., head] @ key[..., head].transpose(2, 3), keys).softmax(-1)
            @ value[..., head]
            for head in (slice(at, at + width) for at in range(0, self.width, width))
        ]
        return torch.cat(heads, -1)


class PointerTransformer(Network):
    """It has no positions, so the listed order changes nothing. A token's score is added to u."""

    searched = (*Network.searched, "layers", "width", "heads", "dropout")

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        blocks = (
            Block(shape.members, settings, 2 * settings.width) for _ in range(settings.layers)
        )
        self.blocks = nn.ModuleList(blocks)
        self.score = Dense(shape.members, settings.width, 1, gain=0.1)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return replace(super().default_settings(shape), layers=1)

    def cells_a_pair(self) -> int:
        return self.shape.members * self.settings.heads

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        for block in self.blocks:
            x = block(x, mask)
        return utility + self.score(x).squeeze(3)
