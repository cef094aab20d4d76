"""Our threads, one per core, each with a single-threaded BLAS."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Lock
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_lock = Lock()
_limits: list[Any] = []


def usable_cores() -> int:
    """Within a container's quota. Launchers share the cores out through OMP_NUM_THREADS."""
    from joblib import cpu_count

    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(allowed))) if allowed.isdigit() else cpu_count()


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


@dataclass
class Workers:
    """The calling thread works too, so short passes wait on no hand-over."""

    threads: int | None = None

    @cached_property
    def size(self) -> int:
        """Asked only when there is work to share, which spares a small fit importing joblib."""
        return self.threads or usable_cores()

    def share(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The results in the order of the tasks, or the error of the first that fails."""
        if len(tasks) == 1 or self.size == 1:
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
