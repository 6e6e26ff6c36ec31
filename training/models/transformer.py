"""The Pointer Transformer (Tiblias, 2023): self-attention over one token an alternative."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from choicerank.training.models.base import Network, masked
from choicerank.training.models.layers import Dense
from choicerank.training.models.settings import PUBLISHED, Settings, Shape

_PUBLISHED_INNER_WIDTH = 8


class Block(nn.Module):
    def __init__(self, members: int, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        inner = _PUBLISHED_INNER_WIDTH if settings.published else 2 * width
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
    published_settings = replace(PUBLISHED, dropout=0.5, input_dropout=0.2, max_epochs=200)
    searched = (*Network.searched, "layers", "width", "heads", "dropout")

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        members, width = shape.members, settings.width
        self.tokens = Dense(members, self.inputs.width, width)
        self.blocks = nn.ModuleList(Block(members, settings) for _ in range(settings.layers))
        if settings.published:
            self.max_alternatives = longest = shape.longest
            self.positions = nn.Parameter(0.02 * torch.randn(members, 1, longest, width))
            self.pointer = nn.Parameter(torch.eye(longest).repeat(members, 1, 1))
            self.pointer_bias = nn.Parameter(torch.zeros(members, 1, longest))
        else:
            self.score = Dense(members, width, 1, gain=0.1)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return replace(super().default_settings(shape), layers=1 if shape.members > 1 else 2)

    def cells_a_pair(self) -> int:
        return self.shape.members * self.settings.heads

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        size, x = x.shape[2], self.tokens(x)
        if self.settings.published:
            x = x + self.positions[:, :, :size]
        for block in self.blocks:
            x = block(x, mask)
        if not self.settings.published:
            return utility + self.score(x).squeeze(3)
        # Cutting the dense layer to the set's size is padding the set to the longest with zeros.
        tokens = x.mean(-1) if mask is None else x.mean(-1) * mask
        return tokens @ self.pointer[:, :size, :size] + self.pointer_bias[:, :, :size]
