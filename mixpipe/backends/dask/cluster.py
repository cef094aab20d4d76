"""Finding or starting a cluster."""

import logging
import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from mixpipe.core.errors import MixpipeError

_DEAF = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"  # Ctrl-C is the client's.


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
        await_workers(client, workers or 1)
        yield client


def await_workers(client: Any, count: int = 1) -> None:
    import dask

    try:
        client.wait_for_workers(count, dask.config.get("distributed.comm.timeouts.connect"))
    except TimeoutError:
        raise MixpipeError(
            f"The Dask cluster at {client.scheduler.address} has {len(client.nthreads())} "
            f"workers, and {count} did not arrive in time."
        ) from None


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
