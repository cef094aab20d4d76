"""The short way to write a family whose log-density is linear in some features of the cells.

In each column, ln p(x | k) = offset[k] + slopes[k] . T(x) + ln h(x). A missing cell adds nothing.
A family over whole rows sets `takes_missing = False`, and may then have one offset for a row.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mixpipe.core import sparse
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import CannotDraw, Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.linear_prior import LinearPrior
from mixpipe.core.missing import is_ordinary
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import Array, Parameters

_FEW_FLAGS = 32  # So few are multiplied faster than their ones are looked up.


@dataclass
class ExponentialFamily(Family):
    """Write `coefficients`, `from_averages` and `sample`; the pass is derived from them."""

    takes_missing = True
    takes_sparse: ClassVar[bool] = False
    """Whether a wide sparse matrix may stay so. That needs T(0) = 0 and h(0) = 1, with the same T
    and h in every column; a sample's `rows` are then sparse too."""

    def features(self, rows: Array) -> Array:
        """T(x): B x D, or several such side by side. A wide boolean result is kept sparse."""
        return rows

    def log_base(self, rows: Array) -> Array | None:
        """ln h(x) for each cell, or each whole row, where it is not zero."""
        return None

    @abstractmethod
    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        """The K x D offsets and the K x F slopes."""

    @abstractmethod
    def from_averages(self, averages: Array) -> Parameters:
        """The parameters under which T(x) has these K x F means."""

    def expand(self, rows: Array) -> tuple[Array, Array | None]:
        """T(x) and ln h(x), which are rubbish where a cell is missing."""
        with np.errstate(invalid="ignore"):
            return self.features(rows), self.log_base(rows)

    def supports_sparse(self, rows: Any) -> Array:
        """Which of the rows of a sparse matrix it can model."""
        sound = self.supports(rows.data[:, None])[:, 0] | (np.isnan(rows.data) & self.takes_missing)
        return sparse.row_sums(sparse.with_stored(rows, ~sound)) == 0

    def encode(self, rows: Array) -> Features:
        """The features, then a flag for each missing cell, which takes its offset back out."""
        rows = rows.astype(float, copy=False)  # Plugins need not think about integer overflow.
        if sparse.is_sparse(rows):
            return self._encode_sparse(rows)
        features, log_base = self.expand(rows)
        if self.takes_missing:
            return encode_cells(rows, features, log_base)
        if log_base is not None and log_base.ndim == 2:
            log_base = log_base.sum(axis=1)
        return Features.dense(features)._replace(log_base=log_base)

    def _encode_sparse(self, rows: Any) -> Features:
        from scipy.sparse import hstack

        features, log_base = self.expand(sparse.zero_filled(rows).data[:, None])
        each = [sparse.with_stored(rows, np.ascontiguousarray(own)) for own in features.T]
        width = (len(each) + self.takes_missing) * rows.shape[1]
        if (flags := sparse.missing_flags(rows)) is not None:
            each.append(flags)
        if log_base is not None:
            log_base = sparse.row_sums(sparse.with_stored(rows, log_base[:, 0]))
        matrix = hstack(each, format="csr") if len(each) > 1 else each[0]
        return Features.of_sparse(matrix, width)._replace(log_base=log_base)

    def scorer(self, parameters: Parameters) -> Scorer:
        return LinearScorer(self._laid_out(*self.coefficients(parameters)))

    def _laid_out(self, offsets: Array, slopes: Array) -> Array:
        if not self.takes_missing:
            return np.column_stack([offsets.reshape(len(slopes), -1).sum(axis=1), slopes])
        if offsets.ndim != 2:
            raise MixpipeError(
                "A family's offsets must be K x D, one for each column: do not sum them. "
                "For a family over whole rows, set takes_missing = False."
            )
        return np.concatenate([offsets.sum(axis=1, keepdims=True), slopes, -offsets], axis=1)

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        return block.sums(responsibilities)

    def means(self, parameters: Parameters) -> Array | None:
        """The K x D expected cells, where no parameter is declared to be them."""
        return None

    def variances(self, parameters: Parameters) -> Array | None:
        """Their K x D variances, which spare a report from drawing rows to find them."""
        return None

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        if (means := self.means(parameters)) is None:
            return super().impute(parameters, rows, responsibilities)
        return np.where(np.isnan(rows), responsibilities @ means, rows)

    def observed(self, statistics: Array) -> tuple[Array, Array]:
        """How many cells were seen in each column, and the sums of their features."""
        if not self.takes_missing:
            return statistics[:, :1], statistics[:, 1:]
        size = len(self.columns)
        return statistics[:, :1] - statistics[:, -size:], statistics[:, 1:-size]

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        return self.from_averages(averaged(*self.observed(statistics), statistics[:, :1]))


def averaged(counts: Array, sums: Array, totals: Array) -> Array:
    """A component that sees next to nothing of a column takes the average of all."""
    counts = np.tile(counts, sums.shape[1] // counts.shape[1])
    if (blind := counts <= 1e-12 * totals).any():
        sums = np.where(blind, sums.sum(axis=0), sums)
        counts = np.where(blind, counts.sum(axis=0), counts).clip(1e-300)
    return sums / counts


def encode_cells(rows: Array, features: Array, log_base: Array | None = None) -> Features:
    as_ones = features.dtype == bool and features.shape[1] > _FEW_FLAGS
    if is_ordinary(rows) or not (missing := np.isnan(rows)).any():
        block = Features.binary(features) if as_ones else Features.dense(features)
        block = block._replace(n_binary=block.n_binary + rows.shape[1])
    else:
        features = np.where(np.tile(missing, features.shape[1] // rows.shape[1]), False, features)
        log_base = None if log_base is None else np.where(missing, 0, log_base)
        if as_ones:
            block = Features.binary(np.hstack([features, missing]))
        else:
            dense = Features.dense(features)
            block = Features.binary(missing)._replace(values=dense.values, centre=dense.centre)
    return block._replace(log_base=None if log_base is None else np.einsum("nd->n", log_base))


@dataclass
class ConjugateFamily(ExponentialFamily):
    """Three more methods give an exponential family the Bayesian algorithms.

    Prior and posterior are imaginary cells: K x D `counts` of them, whose T(x) add up to K x F
    `sums`. Their density is exp(counts * offset + sums . slopes) / Z, up to a base measure.
    """

    @abstractmethod
    def imaginary_rows(self, sample: Data) -> tuple[Array | float, Array]:
        """The prior's count, which may differ among the columns, and its F sums."""

    @abstractmethod
    def log_normaliser(self, counts: Array, sums: Array) -> Array:
        """ln Z for each component and column."""

    @abstractmethod
    def expected_coefficients(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        """The offsets and slopes, averaged over the posterior."""

    def draw_parameters(self, counts: Array, sums: Array, rng: np.random.Generator) -> Parameters:
        """A draw from the posterior, for Gibbs sampling and for intervals."""
        raise CannotDraw(
            f"The {type(self).__name__} family has no `draw_parameters` to sample with."
        )

    def prior(self, sample: Data) -> Prior:
        counts, sums = self.imaginary_rows(sample)
        if self.takes_missing:  # As `observed` reads them.
            imaginary = np.hstack([0, sums, -np.broadcast_to(counts, len(self.columns))])
        else:
            imaginary = np.hstack([counts, sums])
        return LinearPrior(
            self,
            imaginary,
            lambda statistics: self.log_normaliser(*self.observed(statistics)).sum(),
            lambda statistics: self._laid_out(
                *self.expected_coefficients(*self.observed(statistics))
            ),
            lambda statistics, rng: self.draw_parameters(*self.observed(statistics), rng),
        )
