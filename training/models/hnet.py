"""H-Net (Tiblias, 2023) with a matrix of low rank, which makes it linear in the set's size.

p = |exp(-iH)·s|², with s = √softmax(u) and H = (F + F†)/n, where F = A·Bᵀ for a real A and a
complex B of K columns each. H = 0 is the logit.

In the basis V = [s, A, Re B, Im B], H = V·C·Vᵀ for a constant C. So H·V·c = V·(C·VᵀV)·c, and the
evolution runs on the 3K + 1 coefficients c.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.training.models.base import Network, Stage, pooled
from choicerank.training.models.layers import Features, masked
from choicerank.training.models.pcmc import LowRankNetwork
from choicerank.training.models.propagator import chebyshev
from choicerank.training.models.settings import Settings, Shape


class Evolution(nn.Module):
    """From the basis `[..., alternative, 3K + 1]`, with its factors over √n, to p."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        real = torch.tensor([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]])
        imaginary = torch.tensor([[0.0, 0, 1], [0, 0, 0], [-1, 0, 0]])
        self.real, self.imaginary = (
            nn.Buffer(torch.block_diag(torch.zeros(1, 1), torch.kron(each, torch.eye(rank))))
            for each in (real, imaginary)
        )
        self.start = nn.Buffer(torch.eye(3 * rank + 1)[0])

    def forward(self, basis: Tensor) -> Tensor:
        flat = basis.flatten(0, 1)
        gram = flat.transpose(1, 2) @ flat
        start = self.start.expand(flat.shape[0], -1)
        psi = chebyshev(self.real @ gram, self.imaginary @ gram, start) @ flat.transpose(1, 2)
        return (psi * psi).sum(1).view(basis.shape[:3])

    def of_small_sets(self, basis: Tensor) -> Tensor:
        """The same, and quicker where H itself is the smaller matrix."""
        flat = basis.flatten(0, 1)
        psi = chebyshev(flat @ self.real @ flat.mT, flat @ self.imaginary @ flat.mT, flat[..., 0])
        return (psi * psi).sum(1).view(basis.shape[:3])


def _log_mean(probabilities: Tensor) -> Tensor:
    return (pooled(probabilities) + PROBABILITY_FLOOR).log()


class HamiltonianNetwork(Network):
    """An ensemble averages its members' probabilities, whose logarithms interference can sink."""

    form = "evolution"
    solver = "matrix_exponential"
    method = "chebyshev"
    evolution: Evolution

    def state_and_factors(self, x: Tensor, utility: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of the starting state, and [A, Re B, Im B]."""
        raise NotImplementedError

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        return (self._evolve(self._basis(x, utility, mask)) + PROBABILITY_FLOOR).log()

    def served(self, features: Features, mask: Tensor | None = None) -> Tensor:
        tilt, basis = self._before_evolving(features, mask)
        return _log_mean(self._evolve(basis)) + tilt

    def stages(self, example: Features) -> dict[str, Stage]:
        basis = self._before_evolving(example)[1], (None, "set", "alternative", None)
        return {
            "network": Stage.on(example, self._before_evolving),
            "solver": Stage(lambda basis: [_log_mean(self.evolution(basis))], [basis]),
        }

    def _before_evolving(self, features: Features, mask: Tensor | None = None) -> list[Tensor]:
        x, utility, tilt = self.parts(features)
        return [pooled(tilt), self._basis(x, utility, mask)]

    def _evolve(self, basis: Tensor) -> Tensor:
        is_small = basis.shape[2] <= basis.shape[3]
        return self.evolution.of_small_sets(basis) if is_small else self.evolution.forward(basis)

    def _basis(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        scores, factors = self.state_and_factors(x, utility)
        state = (masked(scores, mask).log_softmax(-1) / 2).exp()
        real = torch.ones_like(state[0]) if mask is None else mask.float()
        over_root_n = real * real.sum(-1, keepdim=True).rsqrt()
        return torch.cat([state[..., None], factors * over_root_n[..., None]], -1)


class HNet(HamiltonianNetwork, LowRankNetwork):
    runtimes = ("torchscript", "onnx")
    vectors = 3

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.evolution = Evolution(settings.rank)
        # F is a product, so with both its factors near zero neither would have a gradient.
        self.offset = nn.Parameter(torch.zeros(shape.members, 1, 1, 3 * settings.rank))
        nn.init.normal_(self.offset[..., : settings.rank], std=settings.rank**-0.5)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        """Phases wrap around, so large steps land anywhere."""
        return replace(super().default_settings(shape), learning_rate=5e-3)

    def state_and_factors(self, x: Tensor, utility: Tensor) -> tuple[Tensor, Tensor]:
        return utility, self.factors(x) + self.offset
