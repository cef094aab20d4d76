"""Rows that this process can read, cut into blocks whose results are added in a fixed order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from math import isqrt
from typing import NamedTuple, TypeVar

import numpy as np

from mixpipe.backends.block import UNWEIGHTED, assign_block, expect_block
from mixpipe.backends.threads import Workers
from mixpipe.core.backend import Assignment, Detail
from mixpipe.core.features import Features
from mixpipe.core.scorer import Scorer
from mixpipe.core.source import InMemory, Piece, Source, even_length, runs
from mixpipe.core.sparse import is_sparse
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array

Result = TypeVar("Result")

_GRAIN = 1_500_000  # Multiplications that repay handing a block to another thread.
_CACHE_BYTES = 2**28  # Encoded blocks beyond this are encoded again on each pass.
_PENDING_BYTES = 2**24  # Results that may wait to be added or written.

# After freeing a piece this large, glibc keeps each block's temporaries for the next to use.
np.empty(2**23, np.uint8)


def block_length(n_rows: int, family: Specification, n_components: int) -> int:
    """Long enough to be worth a thread and short enough to be small beside the data."""
    size = len(family.columns)
    shortest = max(128, 8 * family.width // size)  # Each block has sums of its own to add.
    longest = min(max(2**19 // size, 2000), 2**19 // n_components)
    for_threads = min(64, isqrt(2 * family.work(n_rows, n_components) // _GRAIN))
    n_blocks = min(max(-(-n_rows // longest), for_threads), max(1, n_rows // shortest))
    return even_length(n_rows, n_blocks)


def sparse_block_length(source: Source, n_components: int) -> int:
    """Long enough that a block's stored cells outweigh its own K x D sums."""
    n_rows, size = source.shape
    length = min(max(16 * size, _GRAIN // n_components) // source.row_cells, 2**22 // n_components)
    return even_length(n_rows, max(1, n_rows // max(1, length)))


class Block(NamedTuple):
    features: Features
    weights: Array
    """Empty if each row counts once."""
    labels: Array | None


@dataclass
class LocalRows:
    source: Source
    total_weight: float
    family: Specification
    block_rows: int
    workers: Workers
    first_row: int = 0
    """The number of the source's first row, where it is one part of the data."""

    def __post_init__(self) -> None:
        self.runs = list(runs(self.source.shape[0], self.block_rows))
        self.kept: dict[int, Block] = {}
        self.is_checked = False

    def prepare(self) -> None:
        in_memory = self.source.piece.rows if isinstance(self.source, InMemory) else None
        room = 0 if in_memory is None else _CACHE_BYTES

        def work(rows: slice) -> None:
            nonlocal room
            piece = self._read(rows)
            if room > 0:
                block = self.kept[rows.start] = self._encode(piece)
                room -= block.features.bytes_beside(in_memory)

        self.workers.share(work, self.runs)
        self.is_checked = True

    def _read(self, rows: slice) -> Piece:
        piece = self.source.read(rows)
        if not (is_sparse(piece.rows) or piece.rows.flags.c_contiguous):
            # Once, and not by each step that follows.
            piece = piece._replace(rows=np.ascontiguousarray(piece.rows))
        if not self.is_checked:
            self.family.check_rows(piece.rows, self.first_row + rows.start)
        return piece

    def _encode(self, piece: Piece) -> Block:
        rows, weights, labels = piece
        weights = UNWEIGHTED if weights is None else np.require(weights, float, ["C", "W"])
        return Block(self.family.encode(rows), weights, labels)

    def block(self, rows: slice) -> Block:
        return self.kept.get(rows.start) or self._encode(self._read(rows))

    def _map(self, work: Callable[[slice], Result], result_size: int) -> Iterator[Result]:
        threads = self.workers.size if len(self.runs) > 1 else 1
        wave = threads * max(1, _PENDING_BYTES // (8 * result_size * threads))
        for first in range(0, len(self.runs), wave):
            yield from self.workers.share(work, self.runs[first : first + wave])

    def sums(self, scorer: Scorer, log_weights: Array, key: int | None) -> tuple[Array, float]:
        """A pass whose result can still be added to those over other rows."""

        def work(rows: slice) -> tuple[Array, float]:
            own_key = None if key is None else key + self.first_row + rows.start
            return expect_block(*self.block(rows)[:2], scorer, log_weights, own_key)

        if len(self.runs) == 1:  # On small tables, the plumbing below would dominate.
            return work(self.runs[0])
        return reduce(add_results, self._map(work, log_weights.size * self.family.width))

    def expect(
        self, scorer: Scorer, log_weights: Array, key: int | None = None
    ) -> tuple[Array, float]:
        sums, total = self.sums(scorer, log_weights, key)
        return scorer.finish(sums), total

    def assignment(
        self, scorer: Scorer, log_weights: Array, detail: Detail, rows: slice
    ) -> Assignment:
        """That of one of the `runs`."""
        features, weights, labels = self.block(rows)
        return Assignment(
            slice(self.first_row + rows.start, self.first_row + rows.stop),
            *assign_block(features, scorer, log_weights, detail),
            weights if len(weights) else None,
            labels,
        )

    def assign(
        self, scorer: Scorer, log_weights: Array, detail: Detail = "responsibilities"
    ) -> Iterator[Assignment]:
        size = (2 + len(log_weights) * (detail == "responsibilities")) * self.block_rows
        return self._map(partial(self.assignment, scorer, log_weights, detail), size)


def add_results(first: tuple[Array, float], second: tuple[Array, float]) -> tuple[Array, float]:
    return first[0] + second[0], first[1] + second[1]
