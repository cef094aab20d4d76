"""mclust's 14 structures (Celeux and Govaert 1995): volume * axes diag(shape) axes'."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from mixpipe import kernels
from mixpipe.core.errors import MixpipeError
from mixpipe.core.options import as_array
from mixpipe.core.parameters import Covariance, Shape, outer, variances_of
from mixpipe.core.types import Array, Numbers

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
_FEW_ROWS, _SLIGHT = 5, 5.0  # A slighter overfit, in nats, must not reorder near optima.
ALIASES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII", "E": "EII", "V": "VII"}


class Structure(NamedTuple):
    """Each part is Equal among the components, Variable, or the Identity."""

    volume: str
    shape: str
    orientation: str

    @property
    def diagonal(self) -> bool:
        return self.orientation == "I"

    @property
    def round(self) -> bool:
        return self.shape == "I"

    @property
    def shared(self) -> bool:
        """Whether all components have the same covariance."""
        return "V" not in self

    @property
    def conjugate(self) -> bool:
        """Whether a covariance is shared whole or not at all, so that sums estimate it."""
        return "V" not in self or "E" not in self

    def rows_needed(self, size: int) -> int:
        """The fewest rows that give one component a covariance of its own kind."""
        return size + 1 if self.shape == self.orientation == "V" else 1 if self.shared else 2

    def n_free(self, n_components: int, size: int) -> int:
        """How many free numbers the covariances hold."""
        copies = {"I": 0, "E": 1, "V": n_components}
        each = zip(self, (1, size - 1, size * (size - 1) // 2), strict=True)
        return sum(copies[part] * count for part, count in each)

    def pool(self, totals: Array) -> Array:
        """Sums over whatever a conjugate structure ties together, with those axes kept."""
        if self.round:
            totals = totals.sum(axis=1, keepdims=True)
        return totals.sum(axis=0, keepdims=True) if self.shared else totals

    def estimate(
        self, counts: Array, spreads: Array, floor: Array, previous: Array | None
    ) -> Array:
        """The covariances of greatest likelihood, kept above diag(floor)."""
        covariances = spreads
        if not self.conjugate:
            floored = raise_to_floor(spreads, floor)
            covariances = self._decomposed(counts / counts.sum(), floored, previous)
        elif self.shared:
            covariances = _average(counts / counts.sum(), spreads)[None]
        if self.round:
            covariances = np.maximum(covariances @ _averaging(len(floor)), floor.min())
        else:
            covariances = raise_to_floor(covariances, floor)
        result = np.empty(spreads.shape)
        result[:] = covariances
        return result

    def _decomposed(self, weights: Array, spreads: Array, previous: Array | None) -> Array:
        """The orientation gives axes; volume and shape then share the variances along them."""
        sharing = self.volume == "E", self.shape == "E"
        if self.diagonal:
            return kernels.share_variances(weights, spreads, *sharing)
        if self.orientation == "V":
            observed, axes = np.linalg.eigh(spreads)
            observed = np.maximum(observed, 1e-16 * observed[:, -1:])
            variances = kernels.share_variances(weights, observed, *sharing)
        else:
            # Starting from the last axes is what keeps EM monotone.
            axes = np.linalg.eigh(_average(weights, spreads if previous is None else previous))[1]
            variances = kernels.turn_axes(weights, axes.T @ spreads @ axes, axes, *sharing)
        roots = axes * np.sqrt(variances)[:, None, :]
        return roots @ roots.mT


STRUCTURES = {name: Structure(*ALIASES.get(name, name)) for name in (*ALIASES, *CODES)}


@dataclass
class Structured(Covariance):
    """The constraint that a structure puts on all the components' covariances together."""

    name: str

    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        structure, given = STRUCTURES[self.name], as_array(key, value)
        if structure.round and given.shape == shape[:1]:  # A variance for each component.
            given = given[:, None]
        covariances = super().conform(key, given, shape)
        nearest = structure.estimate(np.ones(shape[0]), covariances, np.zeros(shape[1]), None)
        scales = outer(np.sqrt(variances_of(covariances)), structure.diagonal)
        if (np.abs(nearest - covariances) > 1e-3 * scales).any():
            raise MixpipeError(f"{key} lacks the structure of family.covariance={self.name}.")
        return covariances

    def count(self, shape: Shape) -> int:
        return STRUCTURES[self.name].n_free(*shape[:2])

    def rows_needed(self, n_columns: int) -> int:
        return STRUCTURES[self.name].rows_needed(n_columns)

    def overfit(self, counts: Array, n_columns: int) -> float:
        """From the mean log-determinant of a Wishart matrix (PRML B.81)."""
        if self.rows_needed(n_columns) <= _FEW_ROWS:
            return 0.0
        counts = counts.clip(n_columns + 1)
        shortfalls = np.log(counts / 2)[:, None] - digamma(
            (counts[:, None] - 1 - np.arange(n_columns)) / 2
        )
        excess = counts / 2 * shortfalls.sum(axis=1) - n_columns * (n_columns + 3) / 4
        return float((excess - _SLIGHT).clip(0).sum())


@cache
def _averaging(size: int) -> Array:
    """On a few components, a product with it takes a fifth of the time of `mean`."""
    return np.full((size, 1), 1 / size)


def _average(weights: Array, spreads: Array) -> Array:
    return (weights @ spreads.reshape(len(weights), -1)).reshape(spreads.shape[1:])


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
