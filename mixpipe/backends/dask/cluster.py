"""Finding or starting a cluster, keeping it awake, and waiting for it."""

import asyncio
import logging
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from threading import Event, Thread
from types import ModuleType
from typing import Any

from mixpipe.core.errors import MixpipeError

_DEAF = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"  # Ctrl-C is the client's.
_PULSE_SECONDS = 0.5
BROKEN = "The Dask scheduler has gone, or its workers keep dying (perhaps for want of memory)."
_arrivals: set[tuple[str, int | None]] = set()
"""The clients in use, each with the number of workers that it has waited for."""


@contextmanager
def connected(address: str | None, workers: int | None, threads: int | None) -> Iterator[Any]:
    """A client with workers. It is the current one meanwhile, so a nested call finds it again."""
    if not all(map(find_spec, ("distributed", "cryptography"))):
        raise MixpipeError("backend=dask needs Dask: pip install 'mixpipe[dask]'.")
    from distributed import Client, default_client

    with ExitStack() as stack:
        client = None
        with suppress(ValueError):
            client = default_client()
        if address and not (client and client.scheduler.address == address):
            try:
                client = stack.enter_context(Client(address))
            except (OSError, ValueError) as error:
                raise MixpipeError(
                    f"No Dask scheduler answers at {address} (backend.address): {error}"
                ) from None
        elif client is None:
            client = stack.enter_context(Client(stack.enter_context(_start(workers, threads))))
        stack.callback((done := Event()).set)
        Thread(target=_pulse, args=(client, done), daemon=True).start()
        if (arrival := (client.id, workers)) in _arrivals:  # One may have been lost since.
            await_workers(client)
        else:
            await_workers(client, workers or 1)
            _arrivals.add(arrival)
            stack.callback(_arrivals.discard, arrival)
        yield client


def _pulse(client: Any, done: Event) -> None:
    """Tasks are the only demand that Dask sees, and the client may search for long without one.

    An empty one wakes an adaptive cluster, and stops `idle_timeout` from closing the scheduler.
    """
    with suppress(Exception):  # The fit itself reports a lost scheduler.
        while not done.is_set():
            _held = client.submit(int, pure=False)
            done.wait(_PULSE_SECONDS)


def gathered(client: Any, futures: list[Any]) -> list[Any]:
    """As `client.gather`, which would wait for ever on a cluster that has lost every worker."""
    gathering = client.gather(futures, asynchronous=True)
    results = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
    while not wait([results], timeout=1).done:
        await_workers(client)
    return results.result()


def await_workers(client: Any, count: int = 1) -> None:
    import dask

    try:
        client.wait_for_workers(count, dask.config.get("distributed.comm.timeouts.connect"))
    except TimeoutError:
        raise MixpipeError(
            f"The Dask cluster at {client.scheduler.address} has {len(client.nthreads())} "
            f"workers, and {count} did not arrive in time (distributed.comm.timeouts.connect)."
        ) from None
    except OSError:
        raise ConnectionError(BROKEN) from None


def _start(workers: int | None, threads: int | None) -> Any:
    from distributed import LocalCluster

    # Hidden, so that the workers do not run a script again that lacks a `__main__` guard.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)  # They would not know joblib's.
    try:
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            security=True,  # Or else any user of this machine could run code in it.
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its status page has a port.
            preload=[_DEAF],
            silence_logs=logging.ERROR,
        )
    finally:
        sys.modules["__main__"] = main
        multiprocessing.set_start_method(method, force=True)
