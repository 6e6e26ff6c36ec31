"""Both solvers, as trained and as served, against SciPy in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm, null_space

from choicerank.service.scoring.engine import forms
from choicerank.service.scoring.engine.runtime import load_stage
from choicerank.training.export.tracing import traced
from choicerank.training.models import pcmc, propagator
from choicerank.training.models.base import Stage

MAX_LOG_RATE = 10
SEEDS = st.integers(0, 2**32 - 1)
SIZES = st.sampled_from([1, 2, 3, 7, 25, 60, 70])


def both_stationary(rates):
    trained = pcmc.stationary(torch.from_numpy(rates)[None])[0].numpy()
    return np.array([trained, forms.stationary(rates[None].copy())[0]])


@settings(max_examples=60)
@given(SEEDS, SIZES, st.sampled_from([0, 0.1, 3, 100]))
def test_the_stationary_distribution_is_the_generators_null_vector(seed, size, spread):
    logs = np.random.default_rng(seed).normal(0, spread, (size, size))
    rates = np.exp(logs.clip(-MAX_LOG_RATE, MAX_LOG_RATE))
    outflows = rates * (1 - np.eye(size))
    (expected,) = null_space((outflows - np.diag(outflows.sum(1))).T, rcond=1e-14).T
    assert np.abs(both_stationary(rates) - expected / expected.sum()).max() < 1e-5


@pytest.mark.parametrize("size", [4, 50, 600])
def test_a_chain_of_two_clusters_that_barely_mix(size):
    # Rates w_j·s_ij with a symmetric s are in detailed balance with w.
    weights = np.random.default_rng(0).uniform(0.5, 1, size)
    first = np.arange(size) < size // 3
    symmetric = np.exp(np.where(first[:, None] == first, 1, -1) * MAX_LOG_RATE)
    assert np.abs(both_stationary(weights * symmetric) - weights / weights.sum()).max() < 1e-6


def hermitian_and_state(seed, size, scale, rank_one):
    random = np.random.default_rng(seed)
    f = random.normal(size=(size, size)) + 1j * random.normal(size=(size, size))
    # With rank one the spectral norm reaches the Frobenius bound: the series' worst case.
    matrix = np.outer(f[0], f[0].conj()) if rank_one else f + f.conj().T
    state = np.sqrt(random.dirichlet(np.ones(size)))
    matrix = (scale * (matrix + matrix.conj().T) / 2).astype(np.complex64)
    return matrix, state.astype(np.float32)


def parts(matrix, state):
    return [np.ascontiguousarray(part[None]) for part in (matrix.real, matrix.imag, state)]


@pytest.fixture(scope="module", params=["torch", "onnx", "torchscript"])
def chebyshev(request):
    if request.param == "torch":
        return lambda *arrays: [propagator.chebyshev(*map(torch.from_numpy, arrays)).numpy()]
    square = torch.ones(2, 4, 4), ("set", "size", "size")
    inputs = square, (square[0].clone(), square[1]), (torch.ones(2, 4), ("set", "size"))
    stage = Stage(lambda *x: [propagator.chebyshev(*x)], inputs)
    return load_stage(traced(torch.nn.Module(), stage, request.param), request.param)


@settings(max_examples=40)
@given(SEEDS, SIZES, st.sampled_from([0, 1e-8, 0.01, 0.3, 5, 1e8]), st.booleans())
def test_chebyshev_is_the_exponential_of_the_bounded_matrix(chebyshev, seed, size, scale, rank_one):
    matrix, state = hermitian_and_state(seed, size, scale, rank_one)
    exact = matrix.astype(np.complex128)
    norm = np.linalg.norm(exact) + 1e-300
    expected = expm(-1j * exact * 6 * np.tanh(norm / 6) / norm) @ state
    real, imaginary = chebyshev(*parts(matrix, state))[0][0]
    assert np.abs(real + 1j * imaginary - expected).max() < 2e-5


def test_the_series_gradient_matches_finite_differences():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64) for shape in [(2, 3, 3), (2, 3, 3), (2, 3)]]

    def evolved(real, imaginary, state):
        return propagator.chebyshev(real + real.mT, imaginary - imaginary.mT, state)

    assert torch.autograd.gradcheck(evolved, [each.requires_grad_() for each in inputs])
