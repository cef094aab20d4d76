"""Rows that a cluster's workers keep, and that are made again when a worker is lost."""

import pickle
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import cycle, pairwise
from typing import Any, Self, TypeVar

import numpy as np

from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import InMemory, Piece, Source, Work
from mixpipe.core.types import Array

Result = TypeVar("Result")

_PARTITION_CELLS = 2**24
_ATTEMPTS = 5
_TRAVELLING = "dataset", "family"


@dataclass
class Partition:
    first_row: int
    piece: Piece
    ready: dict[str, Any] = field(default_factory=dict)
    """What a fit has made of it, which stays behind if it moves."""

    def __reduce__(self) -> tuple[type, tuple[int, Piece]]:
        return Partition, (self.first_row, self.piece)

    def __sizeof__(self) -> int:
        """Tells Dask what moving it would cost."""
        return sum(values.nbytes for values in self.piece if values is not None)


class Partitions(Source):
    def __init__(
        self,
        client: Any,
        bounds: Sequence[int],
        make: Callable[[slice], Any],
        n_columns: int,
        weighted: bool,
        classes: Array | None = None,
    ) -> None:
        """`make` gives the future of the `Partition` that holds a run of rows."""
        self.client, self.make, self.weighted, self.classes = client, make, weighted, classes
        self.runs = [slice(*ends) for ends in pairwise(sorted(set(map(int, bounds))))]
        self.sizes = [run.stop - run.start for run in self.runs]
        self.shape = sum(self.sizes), n_columns
        self.futures = [make(run) for run in self.runs]
        self.tasks: list[Any] = []

    @classmethod
    def of(cls, source: Source, client: Any) -> Self:
        """The same number for each thread. Workers read their own, where the source allows."""
        threads = [worker for worker, count in client.nthreads().items() for _ in range(count)]
        n_rows, n_columns = source.shape
        count = len(threads) * -(-n_rows * n_columns // (_PARTITION_CELLS * len(threads)))
        bounds = np.linspace(0, n_rows, count + 1).astype(int)
        for cut in source.cuts or ():  # Where one is near, no row group is read twice.
            bounds[1:-1][np.abs(bounds[1:-1] - cut) < n_rows / count / 20] = cut
        turns = cycle(threads)

        def make(run: slice) -> Any:
            if source.portable:
                place = {"workers": [next(turns)], "allow_other_workers": True}
                return client.submit(
                    _run, _packed(partial(_read, source)), run, pure=False, **place
                )
            alive = client.nthreads() or client.wait_for_workers(1)
            workers = [worker] if (worker := next(turns)) in (alive or ()) else None
            return client.scatter([_read(source, run)], workers, hash=False)[0]

        return cls(client, bounds.tolist(), make, n_columns, source.weighted, source.classes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.futures, self.tasks = [], []

    def call(
        self, function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """`function(partition, *arguments)` for each (the partition's index, *arguments)."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        indices, *arguments = zip(*calls, strict=True)
        task = partial(_run, _packed(function))
        for _ in range(_ATTEMPTS):
            try:
                held = [self.futures[index] for index in indices]
                # Releasing the last tasks before sending these would make them wait 10 ms.
                self.tasks = self.client.map(task, held, *arguments, pure=False)
                results = self.client.gather(self.tasks)
            except KilledWorker:
                break
            except (CancelledError, CommClosedError):
                self._replace_lost()
                continue
            for error in (result for result in results if isinstance(result, Exception)):
                raise error
            return results
        raise ConnectionError("Dask's workers keep dying, perhaps for want of memory.")

    def _replace_lost(self) -> None:
        """Dask reads a lost partition again by itself, but not one that the client sent."""
        if self.client.status != "running":
            raise ConnectionError("The Dask scheduler has gone.")
        holders = self.client.who_has([each for each in self.futures if not each.cancelled()])
        for index, future in enumerate(self.futures):
            if not holders.get(future.key):
                self.futures[index] = self.make(self.runs[index])

    def each(self, function: Callable[[Partition], Result]) -> list[Result]:
        return self.call(function, [(index,) for index in range(len(self.runs))])

    def read(self, rows: slice) -> Piece:
        return self.take(np.arange(rows.start, rows.stop))

    def take(self, places: Array) -> Piece:
        shares = np.split(places, places.searchsorted([run.stop for run in self.runs[:-1]]))
        calls = [(index, own) for index, own in enumerate(shares) if len(own)]
        return Piece.join(self.call(lambda part, own: part.piece.at(own - part.first_row), calls))

    def fold(self, work: Work[Result], merge: Callable[[Result, Result], Result]) -> Result:
        def folded(part: Partition) -> Result:
            return InMemory(part.piece).fold(
                lambda at, piece: work(part.first_row + at, piece), merge
            )

        return reduce(merge, self.each(folded))


def _packed(function: Callable[..., Any]) -> bytes:
    """With the code of plugins, which the workers may be unable to import."""
    import cloudpickle

    names = {cls.__module__ for kind in _TRAVELLING for cls in registry.available(kind).values()}
    for name in names & sys.modules.keys():
        if not name.startswith("mixpipe."):
            cloudpickle.register_pickle_by_value(sys.modules[name])
    return cloudpickle.dumps(function)


def _read(source: Source, run: slice) -> Partition:
    """A copy, since a source may hand out a view of a file."""
    piece = source.read(run)
    return Partition(run.start, piece if isinstance(source, InMemory) else Piece.join([piece]))


def _run(function: bytes, subject: Any, *arguments: Any) -> Any:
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
