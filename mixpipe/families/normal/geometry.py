"""Gaussian log-densities and moments, by whichever route is both exact and fastest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from math import log, pi

import numpy as np

from mixpipe import kernels
from mixpipe.core.features import Features
from mixpipe.core.parameters import outer
from mixpipe.core.scorer import Collector, LinearScorer, Scorer
from mixpipe.core.types import Array, Scales

LOG_TWO_PI = log(2 * pi)
MAX_CANCELLED = 1e6  # Expanded forms lose this times 1e-16 in each row's log-density.
_MAX_PAIRS = 5000  # Beyond this, a tile of products no longer fits in the cache.


@cache
def pairs_of(size: int, diagonal: bool) -> Array:
    """The columns whose products are features."""
    indices = np.diag_indices(size) if diagonal else np.triu_indices(size)
    return np.column_stack(indices).astype(np.int64)


def whiten(covariances: Array) -> tuple[Array, Array]:
    """U with U U' = inverse(covariance), and ln |U|. Diagonals give U as K x D x 1."""
    if covariances.ndim == 3:
        return kernels.whiten(covariances)
    return covariances[:, :, None] ** -0.5, -0.5 * np.log(covariances).sum(axis=1)


def split_moments(statistics: Array, size: int, diagonal: bool) -> tuple[Array, Array, Array]:
    """Views of the K counts, K x D means, and covariances about those means."""
    spreads = statistics[:, 1 + size :]
    shape = (-1, size) if diagonal else (-1, size, size)
    return statistics[:, 0], statistics[:, 1 : 1 + size], spreads.reshape(shape)


class Offsets(ABC):
    """A block's rows as seen from each component, with missing cells at their expectations."""

    block: Features
    log_spread: Array
    """K x P: the log-determinant of each pattern's missing cells, given the others."""

    @property
    def n_missing(self) -> Array:
        """For each pattern."""
        return (
            np.zeros(1) if self.block.missing is None else self.block.missing.patterns.sum(axis=1)
        )

    def by_row(self, by_pattern: Array) -> Array:
        missing = self.block.missing
        return (
            by_pattern.take(missing.pattern_of, axis=1) if missing else self.block.place(by_pattern)
        )

    @abstractmethod
    def distances(self) -> Array:
        """K x B squared Mahalanobis distances over the observed cells."""

    @abstractmethod
    def sums(self, origins: Array, responsibilities: Array, scaled: Array | None = None) -> Array:
        """Expected sums of the quadratic features. A t scales each row's share of the values."""

    @abstractmethod
    def imputed(self, responsibilities: Array) -> Array:
        """The rows, with each missing cell at its expectation under B x K responsibilities."""


class Geometry(ABC):
    """The components' means and covariances, in the form that measures rows against them."""

    means: Array
    log_scales: Array
    """-ln |covariance| / 2."""
    portable = False

    @property
    @abstractmethod
    def inverse_diagonals(self) -> Array:
        """K x D: those of the precision matrices."""

    @abstractmethod
    def offsets(self, block: Features) -> Offsets: ...

    @abstractmethod
    def finish(self, sums: Array) -> Array:
        """Statistics, from sums about the means."""


@dataclass
class WhitenedGeometry(Geometry):
    means: Array
    whiteners: Array
    log_scales: Array
    pairs: Array

    portable = True

    @property
    def inverse_diagonals(self) -> Array:
        return np.vecdot(self.whiteners, self.whiteners)

    def offsets(self, block: Features) -> Offsets:
        return WhitenedOffsets(block, self.means, self.whiteners)

    def finish(self, sums: Array) -> Array:
        return kernels.moments(sums, self.means, self.pairs)


class WhitenedOffsets(Offsets):
    def __init__(self, block: Features, means: Array, whiteners: Array) -> None:
        self.block, self.means, self.whiteners = block, means, whiteners
        self.filled = np.empty((len(means), 0))
        self.diagonal = whiteners.shape[2] == 1
        self.log_spread = np.zeros((len(means), 1))
        if (missing := block.missing) is None:
            return
        if self.diagonal:
            self.filled = np.empty((len(means), len(missing.cells)))
            self.filled[:, missing.cells[:, 2]] = means[:, missing.cells[:, 1]]
            self.log_spread = -2 * np.log(whiteners[:, :, 0]) @ missing.patterns.T
        else:
            self.filled, self.log_spread = kernels.regress(
                missing.columns,
                missing.patterns,
                missing.bounds,
                len(missing.cells),
                means,
                self.precisions,
            )

    @cached_property
    def precisions(self) -> Array:
        if self.diagonal:
            return self.whiteners**2 * np.eye(self.means.shape[1])
        return self.whiteners @ self.whiteners.mT

    def distances(self) -> Array:
        return self.block.distances(self.means, self.whiteners, self.filled)

    def sums(self, origins: Array, responsibilities: Array, scaled: Array | None = None) -> Array:
        block, missing, unseen = self.block, self.block.missing, None
        first, second = block.pairs.T
        if missing and block.key is not None:
            unseen = kernels.draw_missing(
                missing.patterns,
                missing.bounds,
                missing.order,
                self.precisions,
                responsibilities,
                block.key,
                self.filled,
            )[:, first, second]
        elif missing and self.diagonal:
            unseen = responsibilities @ np.isnan(block.values) / self.whiteners[:, :, 0] ** 2
        elif missing:
            unseen = kernels.conditional_scatter(
                missing.patterns, missing.pattern_of, self.precisions, responsibilities
            )[:, first, second]
        sums = block.centred_sums(
            origins, responsibilities if scaled is None else scaled, self.filled
        )
        if unseen is not None:
            sums[:, -len(block.pairs) :] += unseen
        return sums

    def imputed(self, responsibilities: Array) -> Array:
        rows, (row, column, index) = self.block.values.copy(), self.block.missing_cells.T
        rows[row, column] = np.vecdot(responsibilities[row], self.filled.T[index])
        return rows


def first_moments(block: Features, responsibilities: Array, overall: Array) -> Array:
    """Statistics before there are parameters: a missing cell is like its column's others.

    A component that hardly sees a column takes the data's centre and `overall` variance there.
    """
    offsets, size = block.values - block.centre, len(block.centre)
    totals, variances = (
        responsibilities.sum(axis=1, keepdims=True),
        np.ones((len(responsibilities), size)),
    )
    if block.missing:
        seen = ~np.isnan(offsets)
        offsets, counts = np.where(seen, offsets, 0), np.maximum(responsibilities @ seen, 1e-300)
        averages, blind = responsibilities @ offsets / counts, counts < np.minimum(2, totals / 2)
        each = zip(responsibilities, averages, strict=True)
        squares = np.array([own @ ((offsets - mean) * seen) ** 2 for own, mean in each])
        variances = np.maximum(np.where(blind, overall, squares / counts), 1e-200)
        averages[blind] = 0
    else:
        averages = responsibilities @ offsets / np.maximum(totals, 1e-300)
    whiteners, origins = variances[:, :, None] ** -0.5, block.centre + averages
    if block.missing and len(block.pairs) > size:
        whiteners = whiteners * np.eye(size)
    sums = WhitenedOffsets(block, origins, whiteners).sums(origins, responsibilities)
    return kernels.moments(sums, origins, block.pairs)


def combine_moments(first: Array, second: Array, scales: Scales, size: int) -> Array:
    """The count, mean and covariance of two sets of rows together."""
    counts = scales[0] * first[:, :1] + scales[1] * second[:, :1]
    share = scales[1] * second[:, :1] / np.maximum(counts, 1e-300)
    pooled, diagonal = (1 - share) * first + share * second, first.shape[1] == 1 + 2 * size
    between = outer((second - first)[:, 1 : 1 + size], diagonal).reshape(len(pooled), -1)
    pooled[:, :1] = counts
    pooled[:, 1 + size :] += share * (1 - share) * between
    return pooled


def gaussian_scorer(
    means: Array, whiteners: Array, log_scales: Array, centre: Array, pairs: Array
) -> Scorer:
    """Scores rows as log_scale - (|(x - mean) U|^2 + D ln 2 pi) / 2."""
    centred = CentredScorer(WhitenedGeometry(means, whiteners, log_scales, pairs))
    if whiteners.shape[2] == 1 or len(pairs) <= _MAX_PAIRS:
        coefficients, cancelled = kernels.quadratic_coefficients(
            means, whiteners, centred.peaks, centre, pairs
        )
        if cancelled < MAX_CANCELLED:
            return ExpandedScorer(coefficients, centre, pairs, centred)
    return centred


@dataclass
class CentredScorer(Scorer):
    """Each component about its own mean: for wide data, and tight components far from the rest."""

    geometry: Geometry

    @property
    def portable(self) -> bool:
        return self.geometry.portable

    @property
    def peaks(self) -> Array:
        return self.geometry.log_scales - 0.5 * self.geometry.means.shape[1] * LOG_TWO_PI

    def score(self, block: Features, origin: Array | None = None) -> tuple[Array, Collector]:
        offsets, means = self.geometry.offsets(block), self.geometry.means
        origins = means if origin is None else np.tile(origin, (len(means), 1))
        peaks = self.peaks[:, None] + 0.5 * (offsets.log_spread + offsets.n_missing * LOG_TWO_PI)
        scores = offsets.distances()
        scores *= -0.5
        scores += offsets.by_row(peaks)
        return scores, lambda responsibilities: offsets.sums(origins, responsibilities)

    def finish(self, sums: Array) -> Array:
        return self.geometry.finish(sums)


@dataclass
class ExpandedScorer(LinearScorer):
    """All components in one product with the quadratic features, where no cell is missing."""

    centre: Array
    pairs: Array
    centred: CentredScorer

    portable = True

    def score(self, block: Features) -> tuple[Array, Collector]:
        return self.centred.score(block, self.centre)

    def finish(self, sums: Array) -> Array:
        return kernels.moments(sums, self.centre[None], self.pairs)
