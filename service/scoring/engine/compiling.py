"""Compiling the few loops that NumPy cannot run quickly."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled on first use, and cached on disk unless no folder is writable."""
    try:
        compiled = numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        compiled = numba.njit(function, nogil=True, error_model="numpy")
    return cast(Function, compiled)
