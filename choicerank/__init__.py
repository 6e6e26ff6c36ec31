"""Rank alternatives by their probability of being chosen.

import choicerank

choicerank.train("spec.toml")
choicerank.load("itinerary").rank(alternatives, context)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from choicerank.service.scoring.errors import (
    ChoiceRankError,
    InputError,
    LimitError,
    NotFoundError,
    ReleaseError,
)

if TYPE_CHECKING:
    from choicerank._ranker import Ranker, Ranking, load
    from choicerank._train import train

__all__ = [
    "ChoiceRankError",
    "InputError",
    "LimitError",
    "NotFoundError",
    "Ranker",
    "Ranking",
    "ReleaseError",
    "load",
    "train",
]

_HOMES = {"Ranker": "_ranker", "Ranking": "_ranker", "load": "_ranker", "train": "_train"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts quickly and serving needs no torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'choicerank' has no attribute {name!r}")
    return getattr(import_module(f"choicerank.{_HOMES[name]}"), name)
