"""The short way to write a family whose columns are independent within a component.

In each column, ln p(x | k) = offset[k] + slopes[k] . T(x) + ln h(x). A missing cell adds nothing.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import CannotDraw, Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.gaps import is_ordinary
from mixpipe.core.linear_prior import LinearPrior
from mixpipe.core.scorer import LinearScorer
from mixpipe.core.types import Array, Parameters

_FEW_FLAGS = 32  # So few are multiplied faster than their ones are looked up.


@dataclass
class ExponentialFamily(Family):
    """Write `coefficients`, `from_averages` and `sample`; the pass is derived from them."""

    takes_missing = True

    def features(self, rows: Array) -> Array:
        """T(x): B x D, or several such side by side. A wide boolean result is kept sparse."""
        return rows

    def log_base(self, rows: Array) -> Array | None:
        """ln h(x) for each cell, where it is not zero."""
        return None

    @abstractmethod
    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        """The K x D offsets and the K x F slopes."""

    @abstractmethod
    def from_averages(self, averages: Array) -> Parameters:
        """The parameters under which T(x) has these K x F means."""

    def encode(self, rows: Array) -> Features:
        """The features, then a flag for each missing cell, which takes its offset back out."""
        rows = rows.astype(float, copy=False)  # Plugins need not think about integer overflow.
        with np.errstate(invalid="ignore"):
            return encode_cells(rows, self.features(rows), self.log_base(rows))

    def scorer(self, parameters: Parameters) -> LinearScorer:
        return LinearScorer(_laid_out(*self.coefficients(parameters)))

    def observed(self, statistics: Array) -> tuple[Array, Array]:
        """How many cells were seen in each column, and the sums of their features."""
        size = len(self.columns)
        return statistics[:, :1] - statistics[:, -size:], statistics[:, 1:-size]

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        counts, sums = self.observed(statistics)
        counts = np.tile(counts, sums.shape[1] // counts.shape[1])
        # A component that sees nothing of a column takes the average of all.
        blind = counts <= 1e-12 * statistics[:, :1]
        if blind.any():
            sums = np.where(blind, sums.sum(axis=0), sums)
            counts = np.where(blind, counts.sum(axis=0), counts).clip(1e-300)
        return self.from_averages(sums / counts)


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


def _laid_out(offsets: Array, slopes: Array) -> Array:
    if offsets.ndim != 2:
        raise MixpipeError(
            "A family's offsets must be K x D, one for each column: do not sum them."
        )
    return np.concatenate([offsets.sum(axis=1, keepdims=True), slopes, -offsets], axis=1)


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

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        return self.draw_parameters(*self.observed(posterior["statistics"]), rng)

    def prior(self, sample: Data) -> Prior:
        counts, sums = self.imaginary_rows(sample)
        return LinearPrior(
            self,
            np.hstack(
                [0, sums, -np.broadcast_to(counts, len(self.columns))]
            ),  # As `observed` reads.
            lambda statistics: self.log_normaliser(*self.observed(statistics)).sum(),
            lambda statistics: _laid_out(*self.expected_coefficients(*self.observed(statistics))),
        )
