"""H-Net (Tiblias, 2023): a state over the set evolves under a learned Hermitian matrix."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.service.scoring.release.manifest import Method
from choicerank.training.models import propagator
from choicerank.training.models.base import masked
from choicerank.training.models.pairs import PairModel
from choicerank.training.models.settings import PUBLISHED, Settings, Shape


class HamiltonianModel(PairModel):
    """p = |exp(-i·t·H)·s|², where H is made of the pairs' real and imaginary outputs."""

    solver = "matrix_exponential"
    method: Method = "chebyshev"
    outputs = 2
    time: Tensor | float

    def solve(self, pairs: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        if mask is not None:
            pairs = pairs * (mask[:, :, None] & mask[:, None, :])
        if self.settings.published:
            real, imaginary = (pairs * self.time).unbind(0)
            real, imaginary = real.triu() + real.triu(1).transpose(1, 2), imaginary.triu(1)
        else:
            size = pairs.shape[2] if mask is None else mask.sum(1)[:, None, None]
            real, imaginary = (pairs * (self.time / size)).unbind(0)
            real = real + real.transpose(1, 2)
        imaginary = imaginary - imaginary.transpose(1, 2)
        state = (masked(self.start(utility), mask).log_softmax(1) / 2).exp()
        evolve = propagator.dense if self.method == "dense" else propagator.chebyshev
        return (evolve(real, imaginary, state) + PROBABILITY_FLOOR).log()

    def start(self, utility: Tensor) -> Tensor:
        """The scores of the state before it evolves."""
        return torch.zeros_like(utility)


class HNet(HamiltonianModel):
    published_settings = replace(PUBLISHED, activation="sigmoid")

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.time = nn.Parameter(torch.ones(()))
        # ONNX has no complex numbers, which the dense exponential needs.
        self.method = "dense" if settings.published else "chebyshev"
        self.runtimes = ("torchscript",) if settings.published else ("torchscript", "onnx")

    def start(self, utility: Tensor) -> Tensor:
        return super().start(utility) if self.settings.published else utility
