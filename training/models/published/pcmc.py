"""PCMC-Net as published: the stationary distribution of the rates q_ij = max(0, f) + ε."""

from torch import Tensor

from choicerank.training.models.pcmc import stationary
from choicerank.training.models.published.pairs import PairNetwork

EPSILON = 0.5


class PublishedPCMCNet(PairNetwork):
    solver = "linear_solve"
    method = "dense"
    outputs = 1

    def exported_solver(self, pairs: Tensor) -> Tensor:
        """The rates `[set, i, j]`. Standard ONNX has no solve, so the server does the rest."""
        return (pairs[0].relu() + EPSILON).double()

    def solve(self, pairs: Tensor, mask: Tensor | None) -> Tensor:
        rates = self.exported_solver(pairs)
        if mask is not None:  # the chain leaves padding and never enters it
            rates = rates * mask[:, None, :]
        return stationary(rates).log().float()
