"""The pass on this machine's cores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np

from mixpipe.backends.block import UNWEIGHTED, assign_block, expect_block
from mixpipe.backends.threads import Workers, single_threaded_blas, usable_cores
from mixpipe.core.backend import Assignment
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.features import Features
from mixpipe.core.options import Configurable
from mixpipe.core.registry import register
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Count

Result = TypeVar("Result")

_GRAIN = 6_000_000  # Multiplications that repay handing a block to another thread.
_CACHE_BYTES = 2**28  # Encoded blocks beyond this are encoded again on each pass.
_PENDING_BYTES = 2**24  # Results that may wait to be added or written.


@register("backend", "cpu")
@dataclass
class CPU(Configurable):
    """All cores of this machine. The result does not depend on how many there are."""

    threads: Count | None = None
    block_rows: Count | None = None

    @contextmanager
    def open(self, data: Data, family: Family, n_components: int) -> Iterator["LocalRows"]:
        size = self.block_rows or _block_rows(data, family, n_components)
        with single_threaded_blas(), Workers(self.threads or usable_cores()) as workers:
            try:
                yield LocalRows(data, family, size, workers)
            except SystemError as error:  # What Ctrl-C becomes if it lands as a kernel returns.
                raise _interruption(error) or error from None


def _interruption(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__
    return error


def _block_rows(data: Data, family: Family, n_components: int) -> int:
    """Blocks long enough to be worth a thread and short enough to be small beside the data."""
    work = family.work(data.n_rows, n_components)
    n_blocks = min(64, 2 ** (work // _GRAIN // 2).bit_length())
    longest = min(2**21 // len(data.columns), 2**19 // n_components)
    return max(128, min(longest, -(-data.n_rows // n_blocks)))


@dataclass
class _Block:
    rows: slice
    weights: Array
    features: Features | None = None


class LocalRows:
    """Rows in this process's memory, cut into blocks whose results are added in a fixed order."""

    def __init__(self, data: Data, family: Family, block_rows: int, workers: Workers) -> None:
        self.data, self.family, self.workers = data, family, workers
        self.total_weight = data.total_weight
        weights = (
            UNWEIGHTED if data.weights is None else np.require(data.weights, float, ["C", "W"])
        )
        cuts = range(0, data.n_rows, block_rows)
        runs = [slice(start, min(start + block_rows, data.n_rows)) for start in cuts]
        self.blocks = [_Block(rows, weights[rows]) for rows in runs]
        self.block_rows = block_rows
        self._check_and_encode()

    def _check_and_encode(self) -> None:
        room = _CACHE_BYTES

        def prepare(block: _Block) -> MixpipeError | None:
            nonlocal room
            rows = self.data.dense(block.rows)
            try:
                self.family.check_rows(rows, block.rows.start)
            except MixpipeError as error:
                return error  # Raised in row order, not in the order that threads finish.
            if room > 0:
                block.features = self.family.encode(rows)
                room -= block.features.bytes_beside(self.data.rows)
            return None

        for error in filter(None, self._map(prepare, 1)):
            raise error

    def _features(self, block: _Block) -> Features:
        return block.features or self.family.encode(self.data.dense(block.rows))

    def _map(self, work: Callable[[_Block], Result], result_size: int) -> Iterator[Result]:
        wave = self.workers.count * max(1, _PENDING_BYTES // (8 * result_size * self.workers.count))
        for first in range(0, len(self.blocks), wave):
            yield from self.workers.share(work, self.blocks[first : first + wave])

    def expect(
        self, scorer: Scorer, log_weights: Array, key: int | None = None
    ) -> tuple[Array, float]:
        def work(block: _Block) -> tuple[Array, float]:
            own_key = None if key is None else key + block.rows.start
            return expect_block(self._features(block), block.weights, scorer, log_weights, own_key)

        if len(self.blocks) == 1:  # On small tables, the plumbing below would dominate.
            sums, total = work(self.blocks[0])
        else:
            results = self._map(work, log_weights.size * self.family.width)
            sums, total = next(results)
            for block_sums, block_total in results:
                sums += block_sums
                total += block_total
        return scorer.finish(sums), total

    def assign(self, scorer: Scorer, log_weights: Array) -> Iterator[Assignment]:
        def work(block: _Block) -> Assignment:
            return Assignment(block.rows, *assign_block(self._features(block), scorer, log_weights))

        return self._map(work, len(log_weights) * self.block_rows)

    def tally(self, responsibilities: Callable[[slice], Array]) -> Array:
        def work(block: _Block) -> Array:
            shares = responsibilities(block.rows) * (block.weights if len(block.weights) else 1.0)
            return self.family.statistics(self._features(block), np.ascontiguousarray(shares))

        return reduce(self.family.combine, self._map(work, _PENDING_BYTES))
