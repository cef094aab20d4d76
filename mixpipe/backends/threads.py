"""Our threads, one per core, each with a single-threaded BLAS."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, NamedTuple, TypeVar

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


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread takes as long as a pass over 10,000 rows."""
    return ThreadPoolExecutor(size, "mixpipe")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Workers(NamedTuple):
    """The calling thread works too, so short passes wait on no hand-over."""

    size: int

    def share(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The results in the order of the tasks, or the error of the first that fails."""
        if self.size == 1 or len(tasks) == 1:
            return [*map(work, tasks)]
        results: list[Any] = [None] * len(tasks)
        queue, errors = iter(range(len(tasks))), {}

        def drain() -> None:
            index = 0
            try:
                for index in queue:
                    results[index] = work(tasks[index])
            except Exception as error:
                errors[index] = error
            finally:
                deque(queue, maxlen=0)  # After an error or Ctrl-C, leave the others no work.

        others = [_pool(self.size - 1).submit(drain) for _ in range(min(self.size, len(tasks)) - 1)]
        drain()
        for other in others:
            if not other.cancel():
                other.result()
        if errors:
            raise errors[min(errors)]
        return results
