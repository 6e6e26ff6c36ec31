"""The models against their equations, written out independently."""

import math

import numpy as np
import pytest
import torch
from scipy.linalg import expm, null_space
from torch import nn

from benchmarks import plain
from choicerank.training.models import MODELS, published
from choicerank.training.models.layers import Features
from choicerank.training.models.settings import Shape

CONTEXT, OWN = 2, 4
SHAPE = Shape(
    members=1, numbers=OWN + CONTEXT, trends=0, levels=0, unknown=(), sets=9, typical=9, longest=9
)


def randomised(name, *, as_published, scale=0.3):
    torch.manual_seed(0)
    kind = (published.MODELS if as_published else MODELS)[name]
    model = kind(SHAPE, kind.default_settings(SHAPE))
    for weights in model.parameters():
        nn.init.normal_(weights, std=scale)
    return model.eval().requires_grad_(False)


def features_of(context, offers):
    numbers = torch.cat([offers, context.expand(len(offers), -1)], 1)[None]
    return Features(numbers, numbers[..., :0].long(), numbers[..., :0])


def probabilities(model, context, offers):
    return model.served(features_of(context, offers))[0].softmax(0)


def as_plain_network(model, activation):
    """The same weights in one network over [c, a_i, a_j]."""
    f = plain.network(CONTEXT + 2 * OWN, model.outputs, activation).requires_grad_(False)
    left, right = model.first.weight.chunk(2, 1)
    f[0].weight[:] = torch.cat([left[OWN:] + right[OWN:], left[:OWN], right[:OWN]]).T
    f[0].bias[:] = model.first.bias.view(2, -1).sum(0)
    for layer, ours in zip(f[2::2], model.later_layers.layers, strict=True):
        layer.weight[:], layer.bias[:] = ours.weight[0].T, ours.bias.flatten()
    return f


@pytest.fixture(params=[1, 2, 3, 25, 60])
def choice_set(request):
    torch.manual_seed(request.param)
    return torch.randn(CONTEXT), torch.randn(request.param, OWN)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_published_pcmc(choice_set):
    model = randomised("pcmc", as_published=True)
    expected = plain.pcmc(as_plain_network(model, nn.ReLU), *choice_set)
    assert_close(probabilities(model, *choice_set), expected)


def test_published_hnet(choice_set):
    model = randomised("hnet", as_published=True)
    expected = plain.hnet(as_plain_network(model, nn.Sigmoid), *choice_set, model.time)
    assert_close(probabilities(model, *choice_set), expected)


def test_published_simpleh_apart_from_its_bound(choice_set):
    model = randomised("simpleh", as_published=True)
    scores = choice_set[1] @ model.first.weight[:OWN, 0]
    upper = (model.delta.item() + scores[:, None] - scores).triu()
    hamiltonian = (upper + upper.triu(1).T).to(torch.complex64)
    norm = torch.linalg.norm(hamiltonian) * math.pi / 2
    expected = plain.evolve(hamiltonian, math.pi / 2 * 6 * math.tanh(norm / 6) / norm)
    assert_close(probabilities(model, *choice_set), expected)


@pytest.mark.parametrize("name", ["pcmc", "hnet"])
def test_with_the_networks_output_at_zero_the_default_is_mnl(name, choice_set):
    model = randomised(name, as_published=False, scale=1.0)
    for weights in model.factors.layers[-1].parameters():
        weights.zero_()
    getattr(model, "offset", torch.zeros(1)).zero_()
    expected = (choice_set[1] @ model.linear.numbers[0, :OWN]).softmax(0)
    assert_close(probabilities(model, *choice_set), expected)


@pytest.mark.parametrize("copies", [2, 5])
def test_published_pcmc_expands_uniformly(copies, choice_set):
    model, (context, offers) = randomised("pcmc", as_published=True), choice_set
    expanded = probabilities(model, context, offers.repeat(copies, 1))
    assert_close(expanded.reshape(copies, -1).sum(0), probabilities(model, context, offers))


def test_pcmc_is_the_stationary_distribution_of_its_rates_written_in_full(choice_set):
    model = randomised("pcmc", as_published=False)
    x, utility, _ = model.parts(features_of(*choice_set))
    a, b = np.split(4 * np.tanh(model.factors(x)[0, 0].double().numpy() / 4), 2, 1)
    rates = np.exp(a) @ np.exp(b + utility[0, 0, :, None].numpy()).T
    np.fill_diagonal(rates, 0)
    (expected,) = null_space((rates - np.diag(rates.sum(1))).T).T
    assert_close(probabilities(model, *choice_set), torch.tensor(expected / expected.sum()).float())


@pytest.mark.parametrize("name", ["hnet", "simpleh"])
def test_hnet_is_the_exponential_of_its_matrix_written_in_full(name, choice_set):
    model = randomised(name, as_published=False, scale=0.2)
    scores, factors = model.state_and_factors(*model.parts(features_of(*choice_set))[:2])
    a, real, imaginary = np.split(factors[0, 0].double().numpy(), 3, 1)
    f = a @ (real + 1j * imaginary).T
    hamiltonian = (f + f.conj().T) / len(f)
    norm, state = np.linalg.norm(hamiltonian), scores[0, 0].softmax(0).sqrt().numpy()
    expected = np.abs(expm(-1j * hamiltonian * 6 * np.tanh(norm / 6) / norm) @ state) ** 2
    assert_close(probabilities(model, *choice_set), torch.tensor(expected).float())


@pytest.mark.parametrize("name", ["simpleh", "pcmc", "hnet"])
def test_training_a_set_in_blocks_gives_the_same_gradient(name, monkeypatch):
    model, numbers = randomised(name, as_published=True), torch.randn(2, 9, OWN + CONTEXT)
    features = Features(numbers.requires_grad_(), numbers[..., :0].long(), numbers[..., :0])

    def gradient():
        scores = model(features, torch.ones(2, 9, dtype=torch.bool))
        return torch.autograd.grad(scores.log_softmax(-1)[..., 0].sum(), numbers)

    whole = gradient()
    monkeypatch.setattr(
        "choicerank.training.models.published.pairs._CELLS_A_BLOCK", 2 * 9 * model.cells_a_pair()
    )
    torch.testing.assert_close(gradient(), whole, atol=1e-4, rtol=1e-4)
