"""Rows that a cluster's workers keep, and that are made again when a worker is lost."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import cycle, pairwise
from typing import Any, Self, TypeVar
from uuid import uuid4

import numpy as np

from mixpipe.backends.dask.cluster import BROKEN, await_workers, gathered
from mixpipe.backends.dask.tasks import packed, raise_first, unpack_and_call
from mixpipe.core.source import InMemory, Piece, Source, Work
from mixpipe.core.types import Array

Result = TypeVar("Result")

_PARTITION_CELLS = 2**24
_ATTEMPTS = 5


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
                preference = {"workers": [next(turns)], "allow_other_workers": True}
                return client.submit(
                    unpack_and_call, packed(partial(_read, source)), run, pure=False, **preference
                )
            workers = [worker] if (worker := next(turns)) in client.nthreads() else None
            return client.scatter([_read(source, run)], workers, hash=False)[0]

        return cls(client, bounds.tolist(), make, n_columns, source.weighted, source.classes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.futures.clear()

    def call(
        self, function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """`function(partition, *arguments)` for each (the partition's index, *arguments)."""
        from distributed import KilledWorker

        task = partial(unpack_and_call, packed(function))
        for attempt in range(_ATTEMPTS):
            if self.client.status != "running":
                break
            try:
                if attempt:
                    self._restore()
                results = gathered(self.client, self._submit(task, calls))
            except (CancelledError, OSError):
                continue
            except KilledWorker:  # Dask has tried several times already.
                break
            return raise_first(results)
        raise ConnectionError(BROKEN)

    def _submit(self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        import dask

        indices, *arguments = zip(*calls, strict=True)
        # A group each: Dask deals a large group out to any worker, and the rows would follow.
        keys = [(f"mixpipe-{uuid4().hex}", index) for index in indices]
        # A large model makes a large graph, and the user could do nothing about the warning.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.map(task, [self.futures[i] for i in indices], *arguments, key=keys)

    def _restore(self) -> None:
        """Dask reads a lost partition again by itself, unless it was sent."""
        await_workers(self.client)
        for index, future in enumerate(self.futures):
            if future.cancelled():
                self.futures[index] = self.make(self.runs[index])

    def each(self, function: Callable[[Partition], Result]) -> list[Result]:
        return self.call(function, [(index,) for index in range(len(self.runs))])

    def read(self, rows: slice) -> Piece:
        return self.take(np.arange(rows.start, rows.stop))

    def take(self, indices: Array) -> Piece:
        by_partition = np.split(indices, indices.searchsorted([run.stop for run in self.runs[:-1]]))
        calls = [(index, own) for index, own in enumerate(by_partition) if len(own)]
        return Piece.join(self.call(lambda part, own: part.piece.at(own - part.first_row), calls))

    def fold(self, work: Work[Result], merge: Callable[[Result, Result], Result]) -> Result:
        def folded(part: Partition) -> Result:
            return InMemory(part.piece).fold(
                lambda at, piece: work(part.first_row + at, piece), merge
            )

        return reduce(merge, self.each(folded))


def _read(source: Source, run: slice) -> Partition:
    """A copy, since a source may hand out a view of a file."""
    piece = source.read(run)
    return Partition(run.start, piece if isinstance(source, InMemory) else Piece.join([piece]))
