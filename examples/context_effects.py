"""The experiment in the supplement to "A Deep Choice Model" (Otsuka and Osogami, 2016).

Models learn five choice sets that show the similarity, compromise and attraction effects, and
then rank A and B beside third items that they have never seen. The items and the protocol are
the paper's; the target shares are our own, chosen to follow its pattern.

    python examples/context_effects.py [FIGURE]
"""

import sys
from dataclasses import replace

import matplotlib.figure
import torch
from torch import Tensor

from choicerank.training.models import MODELS, published
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.layers import Features, masked
from choicerank.training.models.settings import Shape

Item = tuple[int, int]

A, B, S, C, D = (40, 60), (60, 40), (65, 35), (80, 20), (50, 30)
SHARES = {
    (A, B): (0.5, 0.5),
    (A, B, B): (0.5, 0.25, 0.25),
    (A, B, S): (0.4, 0.3, 0.3),
    (A, B, C): (0.3, 0.5, 0.2),
    (A, B, D): (0.3, 0.65, 0.05),
}
CHOICES_A_SET, UPDATES, LEARNING_RATE = 20, 1000, 1e-3
STEPS = range(21)
PATHS = {
    "Similarity, then compromise: Z = (60 + k, 40 - k)": [(60 + k, 40 - k) for k in STEPS],
    "Attraction: Z = (60 - k, 40 - k)": [(60 - k, 40 - k) for k in STEPS],
}


def encoded(sets: list[tuple[Item, ...]]) -> tuple[Features, Tensor]:
    """An attribute z is z zeros, 100 ones and 100 - z zeros. Pairs are padded to three."""
    values = torch.tensor([(*items, A)[:3] for items in sets])[..., None]
    bits = ((values <= torch.arange(200)) & (torch.arange(200) < values + 100)).flatten(2).float()
    mask = torch.arange(3) < torch.tensor([len(items) for items in sets])[:, None]
    return Features(bits, bits[..., :0].long(), bits[..., :0]), mask


def fit(name: str, seed: int = 0) -> ChoiceModel:
    """MNL and the Deep Choice Model as published; the others in their order-free default form."""
    torch.manual_seed(seed)
    shape = Shape(
        members=1, numbers=400, trends=0, levels=0, unknown=(), sets=5, typical=3, longest=3
    )
    kind = (published.MODELS if name in ("mnl", "dcm") else MODELS)[name]
    model = kind(shape, replace(kind.default_settings(shape), input_dropout=0, dropout=0))
    features, mask = encoded(list(SHARES))
    counts = CHOICES_A_SET * torch.tensor([(*shares, 0)[:3] for shares in SHARES.values()])
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    for _ in range(UPDATES):
        optimizer.zero_grad()
        (-(counts * masked(model.served(features, mask), mask).log_softmax(1)).sum()).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def shares_beside(model: ChoiceModel, thirds: list[Item]) -> Tensor:
    """`[third item, (A, B, Z)]`"""
    return model.served(*encoded([(A, B, third) for third in thirds])).softmax(1)


def draw(path: str) -> None:
    names = ("dcm", "mnl", "pcmc", "hnet", "transformer")
    figure = matplotlib.figure.Figure(figsize=(12, 5.5), layout="constrained")
    models = [fit(name) for name in names]
    for row, (title, thirds) in zip(figure.subfigures(2), PATHS.items(), strict=True):
        row.suptitle(title)
        panels = row.subplots(1, len(names), sharey=True)
        for panel, name, model in zip(panels, names, models, strict=True):
            panel.plot(STEPS, shares_beside(model, thirds), label=["A", "B", "Z"])
            panel.set(title=name, xlabel="k", ylim=(0, 0.8))
        panels[0].set_ylabel("probability")
        panels[1].legend(ncols=3, frameon=False, columnspacing=0.8)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")


if __name__ == "__main__":
    draw(sys.argv[1] if len(sys.argv) > 1 else "context-effects.png")
