"""From a function of tensors to a graph in ONNX or TorchScript."""

import logging
import warnings
from collections.abc import Callable, Sequence

import onnx
import torch
from torch import Tensor, nn

from choicerank.service.scoring.engine import torchscript
from choicerank.service.scoring.engine.runtime import Runtime
from choicerank.training.collector import collector_paused
from choicerank.training.models.base import Stage


class _Function(nn.Module):
    def __init__(self, owner: nn.Module, function: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.owner, self.function = owner, function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(*inputs))


@torch.no_grad()
def traced(owner: nn.Module, stage: Stage, runtime: Runtime) -> bytes:
    """`owner` holds the weights that the stage uses."""
    module = _Function(owner, stage.function).eval()
    example = tuple(each.clone() for each, _ in stage.inputs)
    if runtime == "torchscript":
        return torchscript.dump(module, example)
    free = torch.export.Dim.DYNAMIC
    shapes = tuple({at: free for at, name in enumerate(axes) if name} for _, axes in stage.inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), collector_paused():
        program = torch.onnx.export(
            module,
            example,
            input_names=[f"input{at}" for at in range(len(example))],
            dynamic_shapes=(shapes,),
            opset_version=18,
            verbose=False,
        )
    assert program
    return _without_records(program.model_proto)


def _without_records(model: onnx.ModelProto) -> bytes:
    """The exporter notes source lines and paths, and shapes that the runtime infers better."""
    graph = model.graph
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        each.ClearField("metadata_props")
    graph.ClearField("value_info")
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())
