"""PCMC-Net (Lhéritier, 2020): the stationary distribution of a Markov chain over the set."""

import torch
from torch import Tensor

from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.training.models.pairs import PairModel
from choicerank.training.models.settings import PUBLISHED

EPSILON = 0.5
# Rates then differ by under 1e9, which leaves a float64 solve seven digits on the slowest chain.
MAX_LOG_RATE = 10.0
# On several threads, torch's batched solve hangs or fails from about 150 rows.
_MOST_BATCHED = 64


def generator(rates: Tensor) -> Tensor:
    """Q, `[set, i, j]`: off its diagonal the rates, and every row sums to zero."""
    return rates - torch.diag_embed(rates.sum(-1))


def log_stationary(rates: Tensor) -> Tensor:
    """Solves π·Q = 0, with the last equation replaced by Σπ = 1."""
    balance, totals = generator(rates), torch.zeros_like(rates[:, 0])
    balance[:, :, -1] = totals[:, -1] = 1
    if rates.shape[1] > _MOST_BATCHED:
        shares = torch.stack(list(map(torch.linalg.solve, balance.mT, totals)))
    else:
        shares = torch.linalg.solve(balance.mT, totals)
    return shares.clamp(min=PROBABILITY_FLOOR).log()


class PCMCNet(PairModel):
    published_settings = PUBLISHED
    solver = "linear_solve"
    method = "dense"
    outputs = 1

    def exported_solver(self, pairs: Tensor, utility: Tensor) -> Tensor:
        """The rates `[set, i, j]`. Standard ONNX has no solve, so the server does the rest."""
        f = pairs[0]
        if self.settings.published:
            return (f.relu() + EPSILON).double()
        half = utility / 2
        exponent = f + half[:, None, :] - half[:, :, None]
        return exponent.clamp(-MAX_LOG_RATE, MAX_LOG_RATE).exp().double()

    def solve(self, pairs: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        rates = self.exported_solver(pairs, utility)
        if mask is not None:  # the chain leaves padding and never enters it
            rates = rates * mask[:, None, :]
        return log_stationary(rates).float()
