"""Each contender runs in a process of its own, so thread pools and peak memory are its own."""

import resource
import sys
import warnings
from collections.abc import Callable
from multiprocessing import TimeoutError, get_context
from time import perf_counter
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    seconds: float
    result: Any
    peak_megabytes: float


def fastest(call: Callable[[], Any], budget: float = 3.0) -> tuple[float, Any]:
    """The best of several calls, since the first compiles; a very slow call is made just once."""
    times: list[float] = []
    while sum(times[1:]) < budget and sum(times) < 4 * budget and len(times) < 200:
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


def isolated(prepare: Callable[..., Any], *arguments: Any, limit: int = 300) -> Measurement | str:
    """`prepare` returns the call to time and a judge of its result. Text says why there is none."""
    print(prepare.__name__, arguments[0], file=sys.stderr)
    # A spawned process would inherit this one's peak memory.
    with get_context("forkserver").Pool(1) as pool:
        try:
            return pool.apply_async(_measure, (prepare, arguments)).get(limit)
        except ModuleNotFoundError:
            return "not installed"
        except TimeoutError:
            return f"no result in {limit} s"
