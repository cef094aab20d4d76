"""Calling a function on what the workers hold, without a task.

Tasks cost 10 ms a pass in the scheduler's batched messages, and may move data to idle workers.
"""

import asyncio
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError

Result = TypeVar("Result")
Call = tuple[int, str, tuple[Any, ...]]
"""Its number, the key of what it is made on, and more arguments."""

_TRAVELLING = "dataset", "family"


def packed(function: Callable[..., Any]) -> bytes:
    """With the code of plugins, which the workers may be unable to import."""
    import cloudpickle

    names = {cls.__module__ for kind in _TRAVELLING for cls in registry.available(kind).values()}
    for name in names & sys.modules.keys():
        if not name.startswith("mixpipe."):
            cloudpickle.register_pickle_by_value(sys.modules[name])
    return cloudpickle.dumps(function)


def call_workers(client: Any, function: bytes, calls: dict[str, list[Call]]) -> dict[int, Any]:
    """The results by number, but for those whose worker or data has gone."""
    replies = client.run(_serve, function, calls, on_error="return").values()
    for error in replies:
        if isinstance(error, Exception) and not isinstance(error, OSError):
            raise error
    found = (pickle.loads(reply) for reply in replies if isinstance(reply, bytes))
    return {number: result for results in found for number, result in results.items()}


async def _serve(function: bytes, calls: dict[str, list[Call]], dask_worker: Any) -> bytes:
    worker, results = dask_worker, {}
    queue = iter(calls.get(worker.address, ()))

    async def drain() -> None:  # One partition a thread, since others may have spilled to disk.
        for number, key, arguments in queue:
            if key in worker.data:
                results[number] = await asyncio.get_running_loop().run_in_executor(
                    worker.executor, unpack_and_call, function, worker.data[key], *arguments
                )

    await asyncio.gather(*(drain() for _ in range(worker.state.nthreads)))
    return pickle.dumps(results, pickle.HIGHEST_PROTOCOL)


def unpack_and_call(function: bytes, subject: Any, *arguments: Any) -> Any:
    if isinstance(subject, Exception):  # The partition could not be read.
        return subject
    return guarded(lambda: pickle.loads(function)(subject, *arguments))


def guarded(function: Callable[..., Result], *arguments: Any) -> Result | Exception:
    """Bad input is a result, which the client raises in row order and no worker logs."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except MixpipeError as error:
        return error
    except ModuleNotFoundError as error:
        return MixpipeError(f"A Dask worker lacks the module {error.name!r}. Install it there.")
    except FileNotFoundError as error:
        return MixpipeError(
            f"A Dask worker cannot see the data, which needs one path on every machine: {error}"
        )


def raise_first(results: list[Any]) -> list[Any]:
    for error in results:
        if isinstance(error, Exception):
            raise error
    return results
