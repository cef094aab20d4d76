"""How kernels are compiled: cached, free of the GIL, and true to NaN and infinity."""

from collections.abc import Callable
from typing import Any

from numba import njit

Decorator = Callable[[Callable[..., Any]], Any]
_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

kernel: Decorator = njit(cache=True, fastmath={"contract"}, **_COMMON)
"""Called from Python."""

inner: Decorator = njit(fastmath={"contract"}, no_cpython_wrapper=True, **_COMMON)
"""Called from other kernels only, which spares compiling a wrapper."""

reduction: Decorator = njit(fastmath={"contract", "reassoc"}, no_cpython_wrapper=True, **_COMMON)
"""As `inner`, with leave to reorder sums so that they vectorise."""


@reduction
def dot(first: Any, second: Any, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total
