"""An exported graph as a plain function of arrays, in either runtime."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, Literal

from numpy.typing import NDArray

# ONNX Runtime's official builds send telemetry unless this is set before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Array = NDArray[Any]
Runtime = Literal["onnx", "torchscript"]
Stage = Callable[..., Sequence[Array]]


def has_torchscript() -> bool:
    """torch does not support it from Python 3.14 on."""
    return sys.version_info < (3, 14) and find_spec("torch") is not None


def load_stage(content: bytes, runtime: Runtime) -> Stage:
    if runtime == "torchscript":
        from choicerank.service.scoring.engine.torchscript import Script

        return Script(content)
    return _load_onnx(content)


def _load_onnx(content: bytes) -> Stage:
    options = onnxruntime.SessionOptions()
    # A request is too small to share between cores; workers are the unit of parallelism.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Memory patterns are cached for each input shape, and sets come in every size.
    options.enable_mem_pattern = False
    # Each graph's arena would keep, for good, what its largest set once needed.
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    # Inputs are named for their place in the call, since an exporter drops those left unused.
    inputs = [(node.name, int(node.name.removeprefix("input"))) for node in session.get_inputs()]
    outputs = [node.name for node in session.get_outputs()]

    def run(*arrays: Array) -> Sequence[Array]:
        results: Sequence[Array] = session.run(outputs, {name: arrays[at] for name, at in inputs})
        return results

    return run
