"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf or NaN, which a solver treats as a rejected step.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and inf still propagate."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))
