"""What can be set about a model and its fitting, and what the data decides."""

from dataclasses import dataclass
from typing import Literal

Activation = Literal["relu", "leaky_relu", "sigmoid", "tanh"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    published: bool = False
    layers: int = 2
    width: int = 32
    activation: Activation = "relu"
    heads: int = 1
    embedding: int = 4  # the width of a category's embedding
    dropout: float = 0.0  # of hidden units
    input_dropout: float = 0.0
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int | None = None  # in sets; by default it follows the size of the data
    max_epochs: int = 300
    leaves: int = 32


# Where the published preset starts: the thesis's choices for flights.
PUBLISHED = Settings(published=True, width=64, embedding=8, max_epochs=100)


@dataclass(frozen=True, kw_only=True)
class Shape:
    members: int  # of the ensemble: the first axis of every weight
    numbers: int
    trends: int
    levels: int
    unknown: tuple[int, ...]  # for each category, the row of its unknown level
    sets: int  # that fitting may see
    typical: int  # the size that nine sets in ten are within
    longest: int
