"""Covariance structures: which parts of the components' covariances are shared or trivial."""

from typing import NamedTuple

import numpy as np

from mixpipe import kernels
from mixpipe.core.types import Array


class Structure(NamedTuple):
    shared: bool
    """One covariance for all components."""
    diagonal: bool
    round: bool
    """One variance for all columns."""

    def pool(self, totals: Array) -> Array:
        """Sums over whatever the structure ties together, with those axes kept."""
        if self.round:
            totals = totals.sum(axis=1, keepdims=True)
        return totals.sum(axis=0, keepdims=True) if self.shared else totals

    def estimate(self, counts: Array, spreads: Array, floor: Array) -> Array:
        """The covariances of greatest likelihood among those that exceed diag(floor)."""
        covariances = spreads
        if self.shared:
            covariances = np.tensordot(counts / counts.sum(), spreads, 1)[None]
        if self.round:
            covariances = np.maximum(covariances.mean(axis=1, keepdims=True), floor.min())
        else:
            covariances = raise_to_floor(covariances, floor)
        if covariances.shape == spreads.shape:
            return covariances
        return np.broadcast_to(covariances, spreads.shape).copy()

    def count_parameters(self, n_components: int, size: int) -> int:
        each = 1 if self.round else size if self.diagonal else size * (size + 1) // 2
        return each if self.shared else each * n_components


STRUCTURES = {
    "full": Structure(shared=False, diagonal=False, round=False),
    "tied": Structure(shared=True, diagonal=False, round=False),
    "diag": Structure(shared=False, diagonal=True, round=False),
    "spherical": Structure(shared=False, diagonal=True, round=True),
}


def raise_to_floor(covariances: Array, floor: Array) -> Array:
    """Widen just the directions that are thinner than the floor; leave healthy ones exact."""
    if covariances.ndim == 2:
        return np.maximum(covariances, floor)
    covariances = covariances.copy()
    healthy = kernels.exceeds_floor(covariances, floor)
    if not healthy.all():
        thin = covariances[~healthy]
        units = np.sqrt(np.maximum(floor, 1e-12 * np.diagonal(thin, axis1=1, axis2=2)))
        units = units[:, :, None] * units[:, None, :]
        values, vectors = np.linalg.eigh(thin / units)
        lacking = (vectors * np.maximum(1 - values, 0)[:, None, :]) @ vectors.mT
        covariances[~healthy] = thin + (lacking + lacking.mT) / 2 * units
    return covariances
