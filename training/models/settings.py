"""What can be set about a model and its fitting, and what the data decides."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

Activation = Literal["relu", "leaky_relu", "sigmoid", "tanh"]
Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    layers: Count = 2
    width: Count = 32
    activation: Activation = "relu"
    heads: Count = 1
    rank: Count = 8  # of PCMC-Net's rates and H-Net's matrix
    embedding: Count = 4  # the width of a category's embedding
    dropout: Share = 0.0  # of hidden units
    input_dropout: Share = 0.0
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=100)] = 0.0
    batch_size: Count | None = None  # in sets; by default it follows the size of the data
    max_epochs: Count = 300
    leaves: Annotated[int, Meta(ge=2, le=131_072)] = 32


@dataclass(frozen=True, kw_only=True)
class Shape:
    members: int  # of the ensemble: the first axis of every weight
    numbers: int
    ramps: int = 0  # the last of the numbers
    trends: int
    levels: int
    unknown: tuple[int, ...]  # for each category, the row of its unknown level
    sets: int  # that fitting may see
    typical: int  # the size that nine sets in ten are within
    longest: int
