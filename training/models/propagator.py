"""|exp(-iA)·s|² for a Hermitian A = real + i·imaginary, `[set, i, j]`, and a real s, `[set, i]`."""

import torch
from scipy.special import jv
from torch import Tensor

RADIUS = 6.0
_TERMS = 17
# exp(-iRx) = Σ c_k·(-i)^k·T_k(x) on [-1, 1], where T_k is a Chebyshev polynomial.
_COEFFICIENTS = torch.tensor([[float(jv(k, RADIUS)) * (2 if k else 1) for k in range(_TERMS)]])


def dense(real: Tensor, imaginary: Tensor, state: Tensor) -> Tensor:
    exponential = torch.linalg.matrix_exp(torch.complex(imaginary.double(), -real.double()))
    psi = (exponential * state[:, None, :]).sum(-1)
    return (psi.real.square() + psi.imag.square()).float()


def chebyshev(real: Tensor, imaginary: Tensor, state: Tensor) -> Tensor:
    """A's Frobenius norm r is first bounded to RADIUS·tanh(r / RADIUS).

    A complex vector is the row [Re, Im], and multiplying it by -iA is then one real product.
    """
    both = torch.cat([real, imaginary], 2)
    norm = ((both * both).sum((1, 2), keepdim=True) + 1e-12).sqrt()
    scale = -2 * (norm / RADIUS).tanh() / norm
    step = torch.cat([torch.cat([imaginary, real], 2), torch.cat([-real, imaginary], 2)], 1) * scale
    terms = [torch.cat([state, torch.zeros_like(state)], 1)[:, None]]
    terms.append(terms[0] @ step / 2)
    for _ in range(_TERMS - 2):
        terms.append(terms[-1] @ step + terms[-2])
    psi = _COEFFICIENTS.to(state.device) @ torch.cat(terms, 1)
    return (psi * psi).reshape(state.shape[0], 2, -1).sum(1)
