"""Compiled shapes of arithmetic. None of them knows a family or an algorithm.

Use them as `kernels.softmax(...)`: Numba is imported only when one is first asked for.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

_MODULES = {
    "softmax": "exponential",
    "likeliest": "exponential",
    "linear_pass": "linear",
    "find_ones": "sparse",
    "find_levels": "sparse",
    "draw_levels": "drawing",
    "draw_normals": "drawing",
    "exceeds_floor": "cholesky",
    "whiten": "cholesky",
    "quadratic_coefficients": "quadratic",
    "moments": "quadratic",
    "distances": "centred",
    "centred_sums": "centred",
    "choose": "keyed",
    "draw_missing": "conditional",
    "regress": "conditional",
    "conditional_scatter": "conditional",
    "share_variances": "axes",
    "turn_axes": "axes",
    "seed_centres": "kmeans",
    "lloyd": "kmeans",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    kernel = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return kernel


@contextmanager
def announce_compiling(announce: Callable[[], object]) -> Iterator[None]:
    """Call `announce` once if a kernel is not in Numba's cache and has to be compiled."""
    from numba.core import event

    pending = [announce]

    class Listener(event.Listener):
        def on_start(self, event: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
