"""Our threads, one per core, each with a single-threaded BLAS."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_lock = Lock()
_limits: list[Any] = []


def usable_cores() -> int:
    """The cores that this process may use. Launchers share them out through OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(allowed))) if allowed.isdigit() else cores or 1


@cache
def _blas() -> Any:
    import scipy.linalg.cython_blas  # noqa: F401  (Numba's BLAS must be loaded to be found.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is process-wide, so the first fit to enter sets it and the last one lifts it."""
    with _lock:
        _limits.append(_limits[0] if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


class Workers(ThreadPoolExecutor):
    """A pool in which the calling thread works too, so short passes wait on no hand-over."""

    def __init__(self, count: int) -> None:
        super().__init__(max(1, count - 1), "mixpipe")
        self.count = count

    def share(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The results in the order of the tasks, whichever thread took each."""
        results: list[Any] = [None] * len(tasks)
        queue = iter(range(len(tasks)))

        def drain() -> None:
            try:
                for index in queue:
                    results[index] = work(tasks[index])
            finally:
                deque(queue, maxlen=0)  # After an error or Ctrl-C, leave the others no work.

        others = [self.submit(drain) for _ in range(min(self.count, len(tasks)) - 1)]
        drain()
        for other in others:
            other.result()
        return results
