"""How kernels are compiled: cached, free of the GIL, and true to NaN and infinity."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from numba import extending
from numpy.typing import NDArray

from mixpipe.kernels.cache import cached

Array: TypeAlias = NDArray[Any]

# Numba's own annotations know neither its wrapper options nor how intrinsics are called.
njit: Any = numba.njit
intrinsic: Any = extending.intrinsic
_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Called from Python."""
    return cached(njit(fastmath={"contract"}, **_COMMON)(function), function)


inner = njit(fastmath={"contract"}, no_cpython_wrapper=True, **_COMMON)
"""Called from other kernels only, which spares compiling a wrapper."""

inlined = njit(fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True, **_COMMON)
"""As `inner`, for a function of single numbers in a loop that is to vectorise."""

reduction = njit(
    fastmath={"contract", "reassoc"}, forceinline=True, no_cpython_wrapper=True, **_COMMON
)
"""As `inner`, with leave to reorder sums so that they vectorise."""


@reduction
def dot(first: Any, second: Any, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total
