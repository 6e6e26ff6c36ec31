"""What can be set about a model and its fitting, and what the data decides."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

Activation = Literal["relu", "leaky_relu", "sigmoid", "tanh"]
Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    published: bool = False
    layers: Count = 2
    width: Count = 32
    activation: Activation = "relu"
    heads: Count = 1
    embedding: Count = 4  # the width of a category's embedding
    dropout: Share = 0.0  # of hidden units
    input_dropout: Share = 0.0
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=100)] = 0.0
    batch_size: Count | None = None  # in sets; by default it follows the size of the data
    max_epochs: Count = 300
    leaves: Annotated[int, Meta(ge=2, le=131_072)] = 32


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
