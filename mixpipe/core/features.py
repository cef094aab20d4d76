"""A block of rows, in the form that the pass reads."""

from typing import Any, NamedTuple, Self

import numpy as np

from mixpipe import kernels
from mixpipe.core.gaps import Gaps
from mixpipe.core.types import Array

_NO_PAIRS = np.empty((0, 2), np.int64)
_NO_STARTS, _NO_ONES = np.empty(0, np.int64), np.empty(0, np.uint32)
_NO_CELLS = np.empty((0, 3), np.uint32)


class Features(NamedTuple):
    """T(x) = [1, values - centre, products of pairs of those, binary columns].

    The products are formed tile by tile, and the binary columns are kept as the positions of
    their ones, so neither takes the room of a full matrix. A block on a device has the same
    arithmetic, from `library` to `centred_sums`.
    """

    values: Array
    centre: Array
    pairs: Array = _NO_PAIRS
    starts: Array = _NO_STARTS
    ones: Array = _NO_ONES
    n_binary: int = 0
    log_base: Array | None = None
    """The part of each row's log-density that no parameter touches."""
    gaps: Gaps | None = None
    """Set where `values` has missing cells. Scores are then not linear in these features."""
    parts: tuple[Any, ...] = ()
    """The blocks that this one joins."""
    key: int | None = None
    """Set by a sampler's pass: what is missing is then drawn, and not averaged over."""

    @classmethod
    def dense(cls, values: Array, centre: Array | None = None, pairs: Array = _NO_PAIRS) -> Self:
        view = np.ascontiguousarray(values, dtype=float).view()
        view.flags.writeable = False  # One array type, so each kernel is compiled once.
        return cls(view, np.zeros(view.shape[1]) if centre is None else centre, pairs)

    @classmethod
    def binary(cls, flags: Array) -> Self:
        flags = np.ascontiguousarray(flags, dtype=bool)
        starts, ones = kernels.find_ones(flags, np.count_nonzero(flags))
        empty = cls.dense(np.empty((len(flags), 0)))
        return empty._replace(starts=starts, ones=ones, n_binary=flags.shape[1])

    def bytes_beside(self, rows: Any) -> int:
        """The memory that this takes beyond that of the rows that it was made from."""
        is_view = isinstance(rows, np.ndarray) and np.may_share_memory(self.values, rows)
        arrays = self.starts, self.ones, *(self.gaps or ()), *([] if is_view else [self.values])
        return sum(array.nbytes for array in arrays) + sum(
            part.bytes_beside(rows) for part in self.parts
        )

    @property
    def missing_cells(self) -> Array:
        return _NO_CELLS if self.gaps is None else self.gaps.cells

    @property
    def library(self) -> Any:
        """The module whose functions suit this block's arrays."""
        return np

    def place(self, array: Array) -> Array:
        """A NumPy array, brought to where this block is."""
        return array

    def scores(self, coefficients: Array) -> Array:
        """W T(x) as K x B: the plain form of the compiled pass's first product."""
        dense = self._dense_part()
        scores = coefficients[:, : len(dense)] @ dense
        if len(self.ones):
            scores += (self._binary_part() @ coefficients[:, len(dense) :].T).T
        return scores

    def sums(self, responsibilities: Array) -> Array:
        """The sum over rows of r[k, n] T(x_n), as K x F: the plain form of the second product."""
        sums = responsibilities @ self._dense_part().T
        if len(self.ones):
            return np.hstack([sums, (self._binary_part().T @ responsibilities.T).T])
        return np.hstack([sums, np.zeros((len(sums), self.n_binary))])

    def distances(self, means: Array, whiteners: Array, filled: Array) -> Array:
        """K x B squared lengths of (x - mean) U, with the missing cells `filled`."""
        lower = whiteners if whiteners.shape[2] == 1 else np.ascontiguousarray(whiteners.mT)
        return kernels.distances(self.values, self.missing_cells, filled, means, lower)

    def centred_sums(self, origins: Array, shares: Array, filled: Array) -> Array:
        """Like `sums`, with x taken from each component's own origin."""
        cells = self.missing_cells
        return kernels.centred_sums(self.values, cells, filled, origins, self.pairs, shares)

    def _dense_part(self) -> Array:
        columns = (self.values - self.centre).T
        products = columns[self.pairs[:, 0]] * columns[self.pairs[:, 1]]
        return np.vstack([np.ones(len(self.values)), columns, products])

    def _binary_part(self) -> Any:
        from scipy.sparse import csr_array

        shape = (len(self.values), self.n_binary)
        return csr_array((np.ones(len(self.ones)), self.ones, self.starts), shape)
