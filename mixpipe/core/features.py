"""A block of rows, in the form that the pass reads."""

from typing import Any, NamedTuple, Self

import numpy as np

from mixpipe import kernels
from mixpipe.core.missing import MissingCells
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
    missing: MissingCells | None = None
    """Set where `values` has missing cells. Scores are then not linear in these features."""
    parts: tuple[Any, ...] = ()
    """The blocks that this one joins."""
    key: int | None = None
    """Set by a sampler's pass: what is missing is then drawn, and not averaged over."""
    covariates: Array | None = None
    """B x (1 + C): 1, then the standardised predictors. All 0 where one is missing."""
    known: Array | None = None
    """The class whose components each row is allowed; -1 allows all."""
    noise: Array | None = None
    """Each row's score under the noise component."""
    subjects: Array | None = None
    """The first row of each run of rows that share one component."""
    sparse: Any = None
    """A SciPy CSR matrix of any numbers, which stands for the first of the binary columns."""
    absent: Any = None
    """B x D sparse flags, for missing cells that make the scores other than linear."""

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

    @classmethod
    def of_sparse(cls, matrix: Any, width: int) -> Self:
        return cls.dense(np.empty((matrix.shape[0], 0)))._replace(sparse=matrix, n_binary=width)

    @property
    def is_plain(self) -> bool:
        """Whether the first five fields are all that a linear scorer needs, as in a fused pass."""
        return not self.missing and self.sparse is None and self.absent is None

    def bytes_beside(self, rows: Any) -> int:
        """The memory that this takes beyond that of the rows that it was made from."""
        is_view = isinstance(rows, np.ndarray) and np.may_share_memory(self.values, rows)
        arrays = self.starts, self.ones, *(self.missing or ()), *([] if is_view else [self.values])
        carried = (each for each in (self.covariates, self.known, self.noise) if each is not None)
        own = sum(array.nbytes for array in (*arrays, *carried))
        own += sum(12 * each.nnz for each in (self.sparse, self.absent) if each is not None)
        return own + sum(part.bytes_beside(rows) for part in self.parts)

    @property
    def missing_cells(self) -> Array:
        return _NO_CELLS if self.missing is None else self.missing.cells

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
        if (matrix := self._sparse_part()) is not None:
            scores += (matrix @ coefficients[:, len(dense) : len(dense) + matrix.shape[1]].T).T
        return scores

    def sums(self, responsibilities: Array) -> Array:
        """The sum over rows of r[k, n] T(x_n), as K x F: the plain form of the second product."""
        dense = self._dense_part()
        sums = np.zeros((len(responsibilities), len(dense) + self.n_binary))
        sums[:, : len(dense)] = responsibilities @ dense.T
        if (matrix := self._sparse_part()) is not None:
            sums[:, len(dense) : len(dense) + matrix.shape[1]] = (matrix.T @ responsibilities.T).T
        return sums

    def distances(self, means: Array, whiteners: Array, filled: Array) -> Array:
        """K x B squared lengths of (x - mean) U, with the missing cells `filled`."""
        lower = whiteners if whiteners.shape[2] == 1 else np.ascontiguousarray(whiteners.mT)
        return kernels.distances(self.values, self.missing_cells, filled, means, lower)

    def centred_sums(self, origins: Array, responsibilities: Array, filled: Array) -> Array:
        """Like `sums`, with x taken from each component's own origin."""
        cells = self.missing_cells
        return kernels.centred_sums(
            self.values, cells, filled, origins, self.pairs, responsibilities
        )

    def _dense_part(self) -> Array:
        columns = (self.values - self.centre).T
        products = columns[self.pairs[:, 0]] * columns[self.pairs[:, 1]]
        return np.vstack([np.ones(len(self.values)), columns, products])

    def _sparse_part(self) -> Any:
        if not len(self.ones):
            return self.sparse
        from scipy.sparse import csr_array

        shape = (len(self.values), self.n_binary)
        return csr_array((np.ones(len(self.ones)), self.ones, self.starts), shape)
