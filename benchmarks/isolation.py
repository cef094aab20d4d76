"""Each contender runs in a process of its own, so thread pools and peak memory are its own."""

import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    seconds: float
    result: Any
    peak_megabytes: float


def fastest(call: Callable[[], Any], budget: float = 3.0) -> tuple[float, Any]:
    """The best of at least two calls, since the first one compiles and warms caches."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 200):
        began = perf_counter()
        result = call()
        times.append(perf_counter() - began)
    return min(times), result


def _measure(prepare: Callable[..., Any], arguments: tuple[Any, ...]) -> Measurement:
    warnings.simplefilter("ignore")
    call, judge = prepare(*arguments)
    seconds, fitted = fastest(call)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Measurement(
        seconds, judge(fitted), peak / (2**20 if sys.platform == "darwin" else 2**10)
    )


def isolated(prepare: Callable[..., Any], *arguments: Any) -> Measurement | None:
    """`prepare` returns the call to time and a judge of its result. None: a peer is missing."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(_measure, prepare, arguments).result()
        except ModuleNotFoundError:
            return None
