"""Covariances drawn toward one that all components share, and toward its diagonal (Friedman 1989).

Both targets are harmonic means, which make the penalty least, so it is a function of the
covariances alone (Ollila and others 2016). Every step below lowers it, or raises the likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixpipe.core.parameters import outer
from mixpipe.core.shrinkage import Amount, strength
from mixpipe.core.types import Array, per_component
from mixpipe.families.normal.geometry import Geometry, whiten
from mixpipe.families.normal.structures import Structure


class Targets(NamedTuple):
    pooled: Array
    n_pooled: float
    """How many imaginary rows each component gets from it."""
    diagonal: Array
    n_diagonal: float
    penalty: float = 0.0


@dataclass
class Shrinkage:
    structure: Structure
    amount: Amount
    n_rows: float

    def targets(self, precisions: Array, log_scales: Array) -> Targets:
        """Those under which these covariances cost least."""
        (count, size), mean = precisions.shape[:2], precisions.sum(axis=0) / len(precisions)
        (pooled,), (log_root,) = inverted(mean[None])
        own, total = self.n_rows / count, float(log_scales.sum())
        n_free = self.structure.n_free(count, size) - self.structure.n_free(1, size)
        n_pooled = penalty = 0.0
        if n_free:
            divergence, limits = -count * log_root - total, (self._least(size), 100 * own)
            spent = 0 if self.structure.diagonal else size / 2
            n_pooled, penalty = strength(self.amount, divergence, n_free, own, limits, spent)
        if self.structure.diagonal:
            return Targets(pooled, n_pooled, pooled, 0.0, penalty)
        variances, n_pairs = 1 / mean.diagonal(), size * (size - 1) / 2
        divergence = -total / count - np.log(variances).sum() / 2
        # With fewer, the variances could vanish where the rows, less the means, span too little.
        limits = size * self.n_rows / max(self.n_rows - count, 1), 10 * (self.n_rows + size)
        n_diagonal, cost = strength(self.amount, divergence, n_pairs, self.n_rows, limits, size / 2)
        return Targets(pooled, n_pooled, np.diag(variances), n_diagonal / count, penalty + cost)

    def toward_variances(
        self, geometry: Geometry, n_free: int, least: float
    ) -> tuple[Array, float, float]:
        """With no pooled matrix: the shared variances, each component's imaginary rows, and the
        penalty."""
        count, variances = len(geometry.means), 1 / geometry.inverse_diagonals.mean(axis=0)
        divergence = -geometry.log_scales.sum() - count * np.log(variances).sum() / 2
        own = self.n_rows / count
        return variances, *strength(self.amount, divergence, n_free, own, (least, 10 * own))

    def estimate(
        self, counts: Array, spreads: Array, floor: Array, previous: Array | None
    ) -> Array:
        scatters = spreads * per_component(counts, spreads)
        if previous is None:
            previous = self.estimate(counts, spreads, floor, self._first(counts, scatters, floor))
        precisions, log_scales = inverted(previous)
        targets = self.targets(precisions, log_scales)
        if self.structure.conjugate:
            targets = self._moved(targets, counts, scatters, precisions)
        pooled, n_pooled, diagonal, n_diagonal, _ = targets
        counts = counts + (n_pooled + n_diagonal + 1e-300)
        scatters += n_pooled * pooled + n_diagonal * diagonal
        spreads = scatters / per_component(counts, scatters)
        return self.structure.estimate(counts, spreads, floor, previous)

    def _first(self, counts: Array, scatters: Array, floor: Array) -> Array:
        """Each component's own, as far as it has rows for that, so that a tight one stays so."""
        total, size = counts.sum(), scatters.shape[1]
        pooled = scatters.sum(axis=0) / total
        if not self.structure.diagonal:
            share = size / (total + size) * min(1, size / total)
            pooled = (1 - share) * pooled + share * np.diag(pooled.diagonal())
        lacking = np.maximum(2 * self._least(size) - counts, 1e-3)
        spreads = scatters + per_component(lacking, scatters) * pooled
        counts = counts + lacking
        return self.structure.estimate(
            counts, spreads / per_component(counts, spreads), floor, None
        )

    def _least(self, size: int) -> int:
        """With fewer imaginary rows, a few real ones could still flatten the pooled covariance."""
        return 3 if self.structure.diagonal else size + 2

    def _moved(
        self, targets: Targets, counts: Array, scatters: Array, precisions: Array
    ) -> Targets:
        """Strong targets hold the covariances, which hold them in turn. These steps move both."""
        (pooled, n_pooled, diagonal, n_diagonal, _), total = targets, counts.sum()
        if self.structure.round:
            scale = np.vdot(precisions, scatters) / (total * len(pooled))
            return targets._replace(pooled=pooled * scale)
        if not self.structure.diagonal:  # No penalty depends on the columns' scales.
            fit = (precisions * scatters).sum(axis=0)
            factors = np.sqrt(total / fit.sum(axis=1).clip(1e-3 * total))
            if factors @ fit @ factors - 2 * total * np.log(factors).sum() < fit.sum():
                pooled, diagonal = (each / outer(factors, False) for each in (pooled, diagonal))
        if n_pooled:
            scatters, counts = scatters + n_diagonal * diagonal, counts + n_diagonal
            inverses = inverted(scatters + n_pooled * pooled)[0]
            inverses *= per_component((counts + n_pooled) / counts.sum(), inverses)
            if self.structure.diagonal:
                pooled = (scatters * inverses).sum(axis=0) * pooled
            else:
                pooled = (scatters @ inverses).sum(axis=0) @ pooled
                pooled = (pooled + pooled.T) / 2
        return Targets(pooled, n_pooled, diagonal, n_diagonal)


def inverted(covariances: Array) -> tuple[Array, Array]:
    """The precisions, and -ln |covariance| / 2."""
    whiteners, log_scales = whiten(covariances)
    return precisions_of(whiteners, covariances.ndim == 2), log_scales


def precisions_of(whiteners: Array, diagonal: bool) -> Array:
    return whiteners[:, :, 0] ** 2 if diagonal else whiteners @ whiteners.mT


def cost_of_means(counts: Array, means: Array, covariances: Array) -> float:
    """Their Occam factor, under a prior as wide as the data (Kass and Wasserman 1995)."""
    shares, diagonal = counts / counts.sum(), covariances.ndim == 2
    offsets = means - shares @ means
    between = shares @ offsets**2
    if not diagonal:  # Few rows cannot say along which axes the means lie.
        trust = counts.sum() / (counts.sum() + len(between))
        between = trust * (offsets.T * shares) @ offsets + (1 - trust) * np.diag(between)
    whole = np.tensordot(shares, covariances, 1) + between
    volumes = (
        whiten(covariances)[1] - whiten(covariances + per_component(counts, covariances) * whole)[1]
    )
    whitener = whiten(whole[None])[0][0]
    white = offsets * whitener.T if diagonal else offsets @ whitener
    return float(volumes.sum() + np.vdot(white, white) / 2)
