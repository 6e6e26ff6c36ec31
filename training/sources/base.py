"""What training needs of a source: the same features as serving, for many sets at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Schema
from choicerank.training.dataset.sets import ChoiceSets

# Fills the source's columns in the matrix of some sets.
Filler = Callable[[Array, Array], None]


@dataclass
class Derivation:
    data: ChoiceSets  # with the features that the table holds
    schema: Schema  # with every source's too
    training: Array | None  # the sets to learn from; None where `files` are a release's
    files: dict[str, Array] = field(default_factory=dict)  # that travel in the release


class TrainingSource(NamedTuple):
    features: Callable[[ChoiceSets], Schema]  # none where it does not apply
    filler: Callable[[Derivation], Filler]
