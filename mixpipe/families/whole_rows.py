"""Linear families whose cells constrain one another, for dense or sparse rows.

A complete row takes the fused pass. A missing cell is not simply left out, as it is where the
columns are independent: it adds a term to the row's score, and its expectation to the sums.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixpipe.core import sparse
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.core.features import Features
from mixpipe.core.scorer import Collector, LinearScorer
from mixpipe.core.types import Array, Parameters

Completion = tuple[Array, Array, Array]
"""K x B terms of the scores; then K x B and K x D factors of a missing cell's expectation."""
Completer = Callable[[Array, Features], Completion]


@dataclass
class WholeRows(ExponentialFamily):
    """T(x) is the row, as `encode` leaves it: with 0 for each cell that is `absent`."""

    takes_sparse = True

    @abstractmethod
    def complete(self, slopes: Array, block: Features) -> Completion: ...

    def completer(self, parameters: Parameters) -> Completer:
        """For a family whose completion needs more than the slopes."""
        return self.complete

    def _laid_out(self, offsets: Array, slopes: Array) -> Array:
        return np.column_stack([offsets, slopes])

    def observed(self, statistics: Array) -> tuple[Array, Array]:
        return statistics[:, :1], statistics[:, 1:]

    def scorer(self, parameters: Parameters) -> LinearScorer:
        coefficients = self._laid_out(*self.coefficients(parameters))
        return CompletingScorer(coefficients, self.completer(parameters))

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        if (block := self.encode(rows)).absent is None:
            return rows
        _, of_rows, of_columns = self.completer(parameters)(self.coefficients(parameters)[1], block)
        return np.where(np.isnan(rows), (responsibilities * of_rows.T) @ of_columns, rows)


def block_of(rows: Any, absent: Any, log_base: Array | None) -> Features:
    block = (
        Features.of_sparse(rows, rows.shape[1]) if sparse.is_sparse(rows) else Features.dense(rows)
    )
    return block._replace(absent=absent, log_base=log_base)


def rows_in(block: Features) -> Any:
    return block.values if block.sparse is None else block.sparse


@dataclass
class CompletingScorer(LinearScorer):
    complete: Completer

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores, collect = super().score(block)
        if block.absent is None:
            return scores, collect
        terms, of_rows, of_columns = self.complete(self.coefficients[:, 1:], block)

        def completed(responsibilities: Array) -> Array:
            sums = collect(responsibilities)
            sums[:, 1:] += self.missing_sums(block, responsibilities * of_rows, of_columns)
            return sums

        return scores + terms, completed

    def missing_sums(self, block: Features, of_rows: Array, of_columns: Array) -> Array:
        return of_rows @ block.absent * of_columns
