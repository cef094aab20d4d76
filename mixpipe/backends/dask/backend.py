"""Each worker runs the ordinary pass over its own partitions, and the client adds the results."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any
from uuid import uuid4

from mixpipe.backends.dask.cluster import connected
from mixpipe.backends.dask.partitions import Partition, Partitions
from mixpipe.backends.local import LocalRows, add_results, block_length
from mixpipe.backends.threads import Workers, single_threaded_blas
from mixpipe.core.backend import Assignment, Backend, Detail
from mixpipe.core.data import Data
from mixpipe.core.registry import register
from mixpipe.core.scorer import Scorer
from mixpipe.core.source import Changed, InMemory, Piece, Work, runs
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Count

_ASSIGNED_BYTES = 2**26  # Responsibilities that may be on their way to the client at once.


@register("backend", "dask")
@dataclass
class Dask(Backend):
    """A Dask cluster: the one at `address`, or else the current client's, or a new local one."""

    address: str | None = None
    workers: Count | None = None
    """How many processes a new cluster has; how many a running one is waited for."""
    threads: Count | None = None
    """In each process of a new cluster."""

    remote = distributed = True

    def connected(self) -> AbstractContextManager[Any]:
        return connected(self.address, self.workers, self.threads)

    @contextmanager
    def hosting(self, data: Data) -> Iterator[Data]:
        if isinstance(_unchanged(data), Partitions):
            yield data
            return
        with self.connected() as client, Partitions.of(data.source, client) as partitions:
            yield replace(data, rows=partitions, weights=None, labels=None)

    @contextmanager
    def open(self, data: Data, family: Specification, n_components: int) -> Iterator["ClusterRows"]:
        with self.hosting(data) as hosted:
            change = hosted.rows.change if isinstance(hosted.rows, Changed) else None
            opening = _Opening(family, n_components, change)
            yield ClusterRows(_unchanged(hosted), opening, hosted.total_weight)


def _unchanged(data: Data) -> Any:
    return data.rows.source if isinstance(data.rows, Changed) else data.rows


@dataclass(frozen=True)
class _Opening:
    """Travels with every task, so that any worker can make a partition ready for passes."""

    family: Specification
    n_components: int
    change: Work[Piece] | None
    prepared: bool = False
    name: str = field(default_factory=lambda: uuid4().hex)

    def block_rows(self, n_rows: int) -> int:
        return block_length(n_rows, self.family, self.n_components)

    def call(self, method: Callable[..., Any], partition: Partition, *arguments: Any) -> Any:
        with single_threaded_blas():
            rows = partition.ready.get(self.name)
            if rows is None:
                first_row, piece = partition.first_row, partition.piece
                source = InMemory(self.change(first_row, piece) if self.change else piece)
                size = self.block_rows(source.shape[0])
                rows = LocalRows(source, 0.0, self.family, size, Workers(1), first_row)
                partition.ready = {self.name: rows}
            if self.prepared and not rows.is_checked:  # Also one that was lost, or has moved.
                rows.prepare()
            return method(rows, *arguments)


class ClusterRows:
    def __init__(self, partitions: Partitions, opening: _Opening, total_weight: float) -> None:
        self.partitions, self.opening, self.total_weight = partitions, opening, total_weight

    def prepare(self) -> None:
        self.opening = replace(self.opening, prepared=True)
        self.partitions.each(partial(self.opening.call, lambda rows: None))

    def expect(
        self, scorer: Scorer, log_weights: Array, key: int | None = None
    ) -> tuple[Array, float]:
        sums = partial(LocalRows.sums, scorer=scorer, log_weights=log_weights, key=key)
        total, objective = reduce(
            add_results, self.partitions.each(partial(self.opening.call, sums))
        )
        return scorer.finish(total), objective

    def assign(
        self, scorer: Scorer, log_weights: Array, detail: Detail = "responsibilities"
    ) -> Iterator[Assignment]:
        def assigned(rows: LocalRows, wave: slice) -> list[Assignment]:
            return [rows.assignment(scorer, log_weights, detail, run) for run in rows.runs[wave]]

        task = partial(self.opening.call, assigned)
        for index, size in enumerate(self.partitions.sizes):
            length = self.opening.block_rows(size)
            n_blocks = max(1, _ASSIGNED_BYTES // (8 * length * len(log_weights)))
            for wave in runs(-(-size // length), n_blocks):
                yield from self.partitions.call(task, [(index, wave)])[0]
