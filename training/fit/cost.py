"""What a request costs the server, estimated from a model's size.

An estimate, unlike a timing, is the same on every run, so one seed always picks one default model.
The constants are microseconds, and follow measured costs within a factor of two.
"""

from dataclasses import replace

from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.distilled import Distilled
from choicerank.training.models.settings import Shape

_REQUEST, _OFFER = 100.0, 1.5  # reading and answering, whichever model scores
_TENSOR = 3.0  # for the operations on each tensor of weights
_SOLVER = 80.0
_MULTIPLY_ADD, _PAIR_CELL, _SPLIT = 4e-5, 3e-3, 1e-4


def own_cost(model: ChoiceModel) -> float:
    """For a set of the task's typical size."""
    size = model.shape.typical
    weights = [each for name, each in model.named_parameters() if "embeddings" not in name]
    an_offer = (
        _MULTIPLY_ADD * sum(each.numel() for each in weights)
        + _PAIR_CELL * model.cells_a_pair() * size
    )
    trees = _SPLIT * model.forest.splits * max(size, 32) if model.forest else 0
    return _TENSOR * len(weights) + _SOLVER * bool(model.solver) + an_offer * size + trees


def relative(cost: float, shape: Shape) -> float:
    """A request with a model of this cost, against one with a distilled network."""
    reference = Distilled(replace(shape, members=1), Distilled.default_settings(shape))
    shared = _REQUEST + _OFFER * shape.typical
    return (shared + cost) / (shared + own_cost(reference))
