"""The models against their equations, written out independently."""

import math

import pytest
import torch
from torch import nn

from benchmarks import plain
from choicerank.training.models import MODELS
from choicerank.training.models.features import Features
from choicerank.training.models.settings import Shape

CONTEXT, OWN = 2, 4
SHAPE = Shape(
    members=1, numbers=OWN + CONTEXT, trends=0, levels=0, unknown=(), sets=9, typical=9, longest=9
)


def randomised(name, *, published, scale=0.3):
    torch.manual_seed(0)
    kind = MODELS[name]
    model = kind(SHAPE, kind.published_settings if published else kind.default_settings(SHAPE))
    for weights in model.parameters():
        nn.init.normal_(weights, std=scale)
    return model.eval().requires_grad_(False)


def probabilities(model, context, offers):
    numbers = torch.cat([offers, context.expand(len(offers), -1)], 1)[None]
    return model.served(Features(numbers, numbers[..., :0].long(), numbers[..., :0]))[0].softmax(0)


def as_plain_network(pairs, activation):
    """The same weights in one network over [c, a_i, a_j]."""
    f = plain.network(CONTEXT + 2 * OWN, pairs.outputs, activation).requires_grad_(False)
    left, right = pairs.first.weight[0].chunk(2, 1)
    f[0].weight[:] = torch.cat([left[OWN:] + right[OWN:], left[:OWN], right[:OWN]]).T
    f[0].bias[:] = pairs.first.bias.view(2, -1).sum(0)
    for layer, ours in zip(f[2::2], [*pairs.hidden, pairs.output], strict=True):
        layer.weight[:], layer.bias[:] = ours.weight[0].T, ours.bias.flatten()
    return f


@pytest.fixture(params=[1, 2, 3, 25])
def choice_set(request):
    torch.manual_seed(request.param)
    return torch.randn(CONTEXT), torch.randn(request.param, OWN)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_published_pcmc(choice_set):
    model = randomised("pcmc", published=True)
    expected = plain.pcmc(as_plain_network(model.pairs, nn.ReLU), *choice_set)
    assert_close(probabilities(model, *choice_set), expected)


def test_published_hnet(choice_set):
    model = randomised("hnet", published=True)
    expected = plain.hnet(as_plain_network(model.pairs, nn.Sigmoid), *choice_set, model.time)
    assert_close(probabilities(model, *choice_set), expected)


def test_published_simpleh_apart_from_its_bound(choice_set):
    model = randomised("simpleh", published=True)
    scores = choice_set[1] @ model.pairs.score.weight[0, :OWN, 0]
    upper = (model.pairs.delta.item() + scores[:, None] - scores).triu()
    hamiltonian = (upper + upper.triu(1).T).to(torch.complex64)
    norm = torch.linalg.norm(hamiltonian) * math.pi / 2
    expected = plain.evolve(hamiltonian, math.pi / 2 * 6 * math.tanh(norm / 6) / norm)
    assert_close(probabilities(model, *choice_set), expected)


@pytest.mark.parametrize("name", ["pcmc", "hnet"])
def test_with_the_networks_output_at_zero_the_default_is_mnl(name, choice_set):
    model = randomised(name, published=False, scale=1.0)
    for weights in model.pairs.output.parameters():
        weights.zero_()
    expected = (choice_set[1] @ model.linear.numbers[0, :OWN]).softmax(0)
    assert_close(probabilities(model, *choice_set), expected)


@pytest.mark.parametrize("copies", [2, 5])
def test_published_pcmc_expands_uniformly(copies, choice_set):
    model, (context, offers) = randomised("pcmc", published=True), choice_set
    expanded = probabilities(model, context, offers.repeat(copies, 1))
    assert_close(expanded.reshape(copies, -1).sum(0), probabilities(model, context, offers))


@pytest.mark.parametrize("name", ["pcmc", "hnet"])
def test_training_on_many_small_sets_compares_pairs_as_serving_does(name):
    pairs = randomised(name, published=False).pairs
    sides = pairs.sides(torch.randn(1, 7, 3, OWN + CONTEXT))
    torch.testing.assert_close(pairs.train()(*sides), pairs.eval()(*sides))


@pytest.mark.parametrize("name", ["simpleh", "pcmc", "hnet"])
def test_training_a_set_in_blocks_gives_the_same_gradient(name, monkeypatch):
    model, numbers = randomised(name, published=False), torch.randn(2, 9, OWN + CONTEXT)
    features = Features(numbers.requires_grad_(), numbers[..., :0].long(), numbers[..., :0])

    def gradient():
        scores = model(features, torch.ones(2, 9, dtype=torch.bool))
        return torch.autograd.grad(scores.log_softmax(-1)[..., 0].sum(), numbers)

    whole = gradient()
    monkeypatch.setattr(
        "choicerank.training.models.pairs._CELLS_A_BLOCK", 2 * 9 * model.cells_a_pair()
    )
    torch.testing.assert_close(gradient(), whole, atol=1e-4, rtol=1e-4)
