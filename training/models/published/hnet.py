"""H-Net and SimpleH as published: p = |exp(-itH)·s|², with a uniform s and f in H's upper half."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.training.models.propagator import chebyshev
from choicerank.training.models.published.base import THESIS
from choicerank.training.models.published.pairs import PairModel, PairNetwork
from choicerank.training.models.settings import Settings, Shape
from choicerank.training.models.simpleh import TIME


def hermitian(pairs: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The real and imaginary parts of H, and s."""
    present = torch.ones_like(pairs[0, :, 0]) if mask is None else mask.float()
    real, imaginary = (pairs * present[:, :, None] * present[:, None, :]).unbind(0)
    real, imaginary = real.triu() + real.triu(1).transpose(1, 2), imaginary.triu(1)
    state = present * present.sum(1, keepdim=True).rsqrt()
    return real, imaginary - imaginary.transpose(1, 2), state


class PublishedHNet(PairNetwork):
    paper_settings = replace(THESIS, activation="sigmoid")
    solver = "matrix_exponential"
    method = "dense"
    runtimes = ("torchscript",)  # ONNX has no complex numbers
    outputs = 2

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.time = nn.Parameter(torch.ones(()))

    def solve(self, pairs: Tensor, mask: Tensor | None) -> Tensor:
        real, imaginary, state = hermitian(pairs * self.time, mask)
        exponential = torch.linalg.matrix_exp(torch.complex(imaginary.double(), -real.double()))
        psi = (exponential * state[:, None, :]).sum(-1)
        return (psi.real.square() + psi.imag.square() + PROBABILITY_FLOOR).float().log()


class PublishedSimpleH(PairModel):
    """f = δ + w·(a_i - a_j), and t = π/2."""

    paper_settings = replace(THESIS, learning_rate=1e-2, max_epochs=50)
    solver = "matrix_exponential"
    method = "chebyshev"

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings, gains=torch.tensor([0.1]))
        self.delta = nn.Parameter(torch.tensor(0.1))

    def cells_a_pair(self) -> int:
        return 6

    def sides(self, x: Tensor) -> tuple[Tensor, Tensor]:
        score = x.permute(0, 3, 1, 2)
        return score + self.delta, -score

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        real = left[0, :, :, :, None] + right[0, :, :, None]
        return torch.cat([real, torch.zeros_like(real)])

    def solve(self, pairs: Tensor, mask: Tensor | None) -> Tensor:
        psi = chebyshev(*hermitian(pairs * TIME, mask))
        return ((psi * psi).sum(1) + PROBABILITY_FLOOR).log()
