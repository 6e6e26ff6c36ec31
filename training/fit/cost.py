"""What scoring one set costs, counted from a model's operations.

A count, unlike a timing, is the same on every run, so one seed always picks one default model.
Only ratios of costs are used; the weights follow ONNX Runtime's timings within a factor of two.
"""

from dataclasses import replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from choicerank.training.fit.problem import Problem
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.gbdt import BoostedTrees
from choicerank.training.models.pcmc import PCMCNet
from choicerank.training.models.settings import Settings

_OPERATION, _ELEMENT, _MULTIPLY_ADD, _TREE_NODE, _STAGE = 0.7, 1.5e-4, 1.4e-5, 2e-3, 12.0
_PRODUCTS = (torch.ops.aten.mm, torch.ops.aten.bmm, torch.ops.aten.addmm)


class _Meter(TorchDispatchMode):
    cost = _STAGE

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operation(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not operation.is_view:
            depth = args[-1].shape[-2] if operation.overloadpacket in _PRODUCTS else 0
            self.cost += _OPERATION + result.numel() * (_ELEMENT + depth * _MULTIPLY_ADD)
        return result


class Costs:
    """For a set of the task's typical size."""

    def __init__(self, problem: Problem) -> None:
        self.size = problem.shape.typical
        with _Meter() as meter:
            self._features = problem.featurizer(
                torch.zeros(1, self.size, problem.batches.data.schema.width, dtype=torch.float64)
            )
        self.shared = meter.cost  # of the features, which a blend computes once
        reference = PCMCNet(replace(problem.shape, members=1), Settings(layers=2, width=64))
        self.reference = self.shared + self.own(reference.eval())

    @torch.no_grad()
    def own(self, model: ChoiceModel) -> float:
        with _Meter() as meter:
            model.served(self._features)
        visits = model.forest.visits if isinstance(model, BoostedTrees) and model.forest else 0
        return meter.cost + 2 * _STAGE * bool(model.solver) + _TREE_NODE * visits * self.size
