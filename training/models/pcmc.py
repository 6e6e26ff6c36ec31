"""PCMC-Net (Lhéritier, 2020) with rates of low rank, which makes it linear in the set's size.

The rates are q_ij = Σ_k exp(a_ik + b_jk + u_j), so a = b = 0 is the logit. The chain moves from an
alternative to one of K hubs and on to an alternative, and its stationary distribution follows from
that of the K hubs.
"""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.training.models.base import Network, Stage, pooled
from choicerank.training.models.layers import Features, Perceptron, masked
from choicerank.training.models.settings import Settings, Shape

MAX_EXPONENT = 4.0  # of a and of b, which leaves the slowest chain's solve many digits
# On several threads, torch's batched solve hangs or fails from about 150 rows.
_MOST_BATCHED = 64


def stationary(rates: Tensor) -> Tensor:
    """Of chains `[..., i, j]`: solves π·Q = 0, with the last equation replaced by Σπ = 1."""
    balance = (rates - torch.diag_embed(rates.sum(-1))).flatten(0, -3)
    totals = torch.zeros_like(balance[:, 0])
    balance[:, :, -1] = totals[:, -1] = 1
    if rates.shape[-1] > _MOST_BATCHED:
        shares = torch.stack(list(map(torch.linalg.solve, balance.mT, totals)))
    else:
        shares = torch.linalg.solve(balance.mT, totals)
    return shares.clamp(min=PROBABILITY_FLOOR).view(rates.shape[:-1])


def hub_chain(a: Tensor, b: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """p_j ∝ share_j·(arrivals_j·π) / exits_j, from `[..., alternative, hub]` and softmax(u).

    Gives the exits, the rates between hubs whose stationary distribution is π, and the arrivals.
    """
    leaving, arriving, shares = a.exp(), b.exp(), shares[..., None]
    reach = (arriving * shares).sum(-2, keepdim=True)
    departures, arrivals = leaving * reach, arriving / reach
    exits = departures.sum(-1, keepdim=True)
    rates = (arrivals * shares).transpose(-1, -2) @ (departures / exits)
    return exits.squeeze(-1), rates.double(), arrivals


class LowRankNetwork(Network):
    """A small network gives each alternative a few vectors of length `rank`."""

    searched = (*Network.searched, "layers", "width", "activation", "rank", "dropout")
    vectors: ClassVar[int]

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.factors = Perceptron(shape.members, settings, self.vectors * settings.rank)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        settings = super().default_settings(shape)
        return replace(
            settings, dropout=settings.input_dropout if settings.input_dropout > 0.1 else 0.0
        )


class PCMCNet(LowRankNetwork):
    form = "hubs"
    solver = "linear_solve"
    method = "dense"
    vectors = 2

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        scores, rates, arrivals = self._chain(x, utility, mask)
        return scores + (arrivals * stationary(rates).float()[:, :, None]).sum(-1).log()

    def stages(self, example: Features) -> dict[str, Stage]:
        def up_to_the_solve(features: Features) -> list[Tensor]:
            x, utility, tilt = self.parts(features)
            scores, rates, arrivals = self._chain(x, utility, None)
            return [pooled(scores + tilt), rates, arrivals]

        return {"network": Stage.on(example, up_to_the_solve)}

    def _chain(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> tuple[Tensor, ...]:
        a, b = (MAX_EXPONENT * (self.factors(x) / MAX_EXPONENT).tanh()).chunk(2, -1)
        exits, rates, arrivals = hub_chain(a, b, masked(utility, mask).softmax(-1))
        return utility - exits.log(), rates, arrivals
