"""Gaussian log-densities and moments, by whichever route is both exact and fastest."""

from dataclasses import dataclass
from math import log, pi

import numpy as np

from mixpipe import kernels
from mixpipe.core.features import Features
from mixpipe.core.scorer import Collector, LinearScorer, Scorer
from mixpipe.core.types import Array

_MAX_CANCELLED = 1e6  # Expanded forms lose this times 1e-16 in each row's log-density.
_MAX_PAIRS = 5000  # Beyond this, a tile of products no longer fits in the cache.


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


def outer(offsets: Array, diagonal: bool) -> Array:
    return offsets**2 if diagonal else offsets[..., :, None] * offsets[..., None, :]


def variances_of(covariances: Array) -> Array:
    return covariances if covariances.ndim == 2 else covariances.diagonal(axis1=1, axis2=2)


def gaussian_scorer(
    means: Array, whiteners: Array, log_scales: Array, centre: Array, pairs: Array
) -> Scorer:
    """Scores rows as log_scale - (|(x - mean) U|^2 + D ln 2 pi) / 2."""
    offsets = log_scales - 0.5 * len(centre) * log(2 * pi)
    if whiteners.shape[2] == 1 or len(pairs) <= _MAX_PAIRS:
        coefficients, cancelled = kernels.quadratic_coefficients(
            means, whiteners, offsets, centre, pairs
        )
        if cancelled < _MAX_CANCELLED:
            return ExpandedScorer(coefficients, centre, pairs)
    return CentredScorer(means, whiteners, offsets, pairs)


@dataclass
class ExpandedScorer(LinearScorer):
    """All components in one product with the quadratic features."""

    centre: Array
    pairs: Array

    def finish(self, sums: Array) -> Array:
        return kernels.moments(sums, self.centre[None], self.pairs)


@dataclass
class CentredScorer(Scorer):
    """Each component about its own mean: for wide data, and tight components far from the rest."""

    means: Array
    whiteners: Array
    offsets: Array
    pairs: Array

    def score(self, block: Features) -> tuple[Array, Collector]:
        def collect(shares: Array) -> Array:
            return kernels.centred_sums(block.values, self.means, self.pairs, shares)

        distances = kernels.distances(block.values, self.means, self.whiteners)
        return self.offsets[:, None] - 0.5 * distances, collect

    def finish(self, sums: Array) -> Array:
        return kernels.moments(sums, self.means, self.pairs)
