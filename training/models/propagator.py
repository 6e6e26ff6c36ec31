"""exp(-iA)·s by a Chebyshev series, in real arithmetic, with no exponential ever formed."""

from typing import Any

import torch
from scipy.special import jv
from torch import Tensor

RADIUS = 6.0
_TERMS = 17
# exp(-iRx) = Σ c_k·(-i)^k·T_k(x) on [-1, 1], where T_k is a Chebyshev polynomial.
_COEFFICIENTS = torch.tensor([[float(jv(k, RADIUS)) * (2 if k else 1) for k in range(_TERMS)]])


def chebyshev(real: Tensor, imaginary: Tensor, state: Tensor) -> Tensor:
    """A = real + i·imaginary, `[set, i, j]`, has real eigenvalues. Gives `[set, (Re, Im), i]`.

    Their root sum of squares r, a Hermitian matrix's Frobenius norm, is first bounded to
    RADIUS·tanh(r / RADIUS). A complex vector is the row [Re, Im], and multiplying it by -iA is
    then one real product.
    """
    minus_i_a = torch.cat([torch.cat([imaginary, real], 2), torch.cat([-real, imaginary], 2)], 1)
    transposed = minus_i_a.transpose(1, 2)
    squares = (minus_i_a * transposed).sum((1, 2), keepdim=True) / -2
    norm = squares.clamp(min=1e-12).sqrt()
    step = transposed * ((norm / RADIUS).tanh() * 2 / norm)
    start = torch.cat([state, torch.zeros_like(state)], 1)[:, None]
    psi = _Series.apply(step, start) if step.requires_grad else _sum(_terms(step, start))
    return psi.reshape(-1, 2, state.shape[1])


def _terms(step: Tensor, start: Tensor) -> Tensor:
    """`[set, term, column]`"""
    terms = [start, start @ step / 2]
    for _ in range(_TERMS - 2):
        terms.append(torch.baddbmm(terms[-2], terms[-1], step))
    return torch.cat(terms, 1)


def _sum(terms: Tensor) -> Tensor:
    return _COEFFICIENTS.to(terms) @ terms


class _Series(torch.autograd.Function):
    """The recurrence run backwards gives the gradient by one outer product, not one a term."""

    @staticmethod
    def forward(context: Any, step: Tensor, start: Tensor) -> Tensor:
        terms = _terms(step, start)
        context.save_for_backward(step, terms)
        return _sum(terms)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        step, terms = context.saved_tensors
        adjoints = _COEFFICIENTS.to(terms)[0, :, None, None, None] * gradient
        each = adjoints.unbind(0)
        for k in range(_TERMS - 1, 1, -1):
            each[k - 1].baddbmm_(each[k], step.mT)
            each[k - 2].add_(each[k])
        each[0].baddbmm_(each[1].div_(2), step.mT)
        return terms[:, :-1].mT @ adjoints[1:, :, 0].transpose(0, 1), each[0]
