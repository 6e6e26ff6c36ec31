"""All use of TorchScript, which PyTorch has deprecated."""

import io
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray


def dump(module: torch.nn.Module, example: tuple[torch.Tensor, ...]) -> bytes:
    """`module` must return a tuple."""
    saved, stripped = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(module, example, check_trace=False)
        torch.jit.save(torch.jit.freeze(traced), saved)
    # The debugging records hold source code and paths of the machine that trained.
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(stripped, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(entry, source.read(entry))
    return stripped.getvalue()


class Script:
    """A saved module as a function of arrays."""

    def __init__(self, content: bytes) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._forward = torch.jit.load(io.BytesIO(content)).forward

    def __call__(self, *arrays: NDArray[Any]) -> Sequence[NDArray[Any]]:
        # The optimiser would profile and recompile for each new size of set, during a request.
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            return [result.numpy() for result in self._forward(*map(torch.from_numpy, arrays))]
