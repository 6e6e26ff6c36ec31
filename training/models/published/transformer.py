"""The Pointer Transformer as published: learned positions, and a dense layer over the tokens."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from choicerank.training.models.published.base import THESIS, PublishedNetwork
from choicerank.training.models.settings import Settings, Shape
from choicerank.training.models.transformer import Block, PointerTransformer

_INNER_WIDTH = 8


class PublishedTransformer(PublishedNetwork):
    paper_settings = replace(THESIS, dropout=0.5, input_dropout=0.2, max_epochs=200)
    searched = PointerTransformer.searched

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.max_alternatives = longest = shape.longest
        self.blocks = nn.ModuleList(
            Block(1, settings, _INNER_WIDTH) for _ in range(settings.layers)
        )
        self.positions = nn.Parameter(0.02 * torch.randn(longest, settings.width))
        self.pointer = nn.Parameter(torch.eye(longest))
        self.pointer_bias = nn.Parameter(torch.zeros(longest))

    def cells_a_pair(self) -> int:
        return self.settings.heads

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        places = torch.arange(x.shape[2], device=x.device)
        x = x + self.positions[places]
        for block in self.blocks:
            x = block(x, mask)
        # Cutting the dense layer to the set's size is padding the set to the longest with zeros.
        tokens = x.mean(-1) if mask is None else x.mean(-1) * mask
        return tokens @ self.pointer[places][:, places] + self.pointer_bias[places]
