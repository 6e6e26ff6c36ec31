"""The published equations written plainly: one set at a time, every pair's row built in full.

This is the baseline for speed and the tests' oracle for the published preset. It shares no code
with the product.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Comparison = Callable[[Tensor], Tensor]


class Representation(nn.Module):
    """Standardised numbers joined with an embedding for each categorical column."""

    def __init__(self, mean: Tensor, deviation: Tensor, levels: Sequence[int], width: int) -> None:
        super().__init__()
        self.mean, self.deviation = mean, deviation
        self.tables = nn.ModuleList(nn.Embedding(count, width) for count in levels)
        self.width = len(mean) + width * len(levels)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        embedded = [table(codes[..., at]) for at, table in enumerate(self.tables)]
        return torch.cat([(numbers - self.mean) / self.deviation, *embedded], -1)


def network(
    inputs: int, outputs: int, activation: type[nn.Module], width: int = 64
) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width),
        activation(),
        nn.Linear(width, width),
        activation(),
        nn.Linear(width, outputs),
    )


def all_pairs(context: Tensor, offers: Tensor) -> Tensor:
    """`[i, j, column]`, each row being [c, a_i, a_j]."""
    n = len(offers)
    sides = [offers[:, None].expand(n, n, -1), offers[None].expand(n, n, -1)]
    return torch.cat([context.expand(n, n, -1), *sides], -1)


def pcmc(f: Comparison, context: Tensor, offers: Tensor, epsilon: float = 0.5) -> Tensor:
    n = len(offers)
    rates = (f(all_pairs(context, offers))[..., 0].relu() + epsilon) * (1 - torch.eye(n))
    generator = rates - torch.diag(rates.sum(1))
    system = torch.cat([generator[:, :-1], torch.ones(n, 1)], 1)
    return torch.linalg.solve(system.T, torch.eye(n, dtype=system.dtype)[-1])


def hnet(f: Comparison, context: Tensor, offers: Tensor, time: Tensor | float) -> Tensor:
    out = f(all_pairs(context, offers))
    upper = torch.complex(out[..., 0], out[..., 1]).triu(1)
    return evolve(upper + upper.conj().T + torch.diag(out[..., 0].diagonal()), time)


def evolve(hamiltonian: Tensor, time: Tensor | float) -> Tensor:
    n = len(hamiltonian)
    state = torch.full((n,), 1 / math.sqrt(n), dtype=hamiltonian.dtype)
    return (torch.linalg.matrix_exp(-1j * time * hamiltonian) @ state).abs() ** 2
