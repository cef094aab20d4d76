"""The Normal-Wishart prior (PRML 10.40). A variance of its own is a Wishart of size one."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import digamma, gammaln

from mixpipe.core.family import Prior
from mixpipe.core.parameters import outer
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Parameters, per_component
from mixpipe.families.normal.geometry import (
    gaussian_scorer,
    split_moments,
    whiten,
)
from mixpipe.families.normal.structures import Structure, raise_to_floor


@dataclass
class NormalWishart(Prior):
    """Posteriors hold `means` (m), `beta`, `nu`, and `covariances`, the inverse of nu W."""

    structure: Structure
    m0: Array
    beta0: float
    scatter0: Array
    """The inverse of W0: D x D, or its diagonal."""
    nu0: float
    held: Parameters
    centre: Array
    pairs: Array

    def update(self, statistics: Array) -> Parameters:
        """PRML 10.60 to 10.63."""
        diagonal = self.structure.diagonal
        counts, averages, spreads = split_moments(statistics, len(self.m0), diagonal)
        beta = self.beta0 + counts
        if "means" in self.held:
            means = np.broadcast_to(self.held["means"], averages.shape).copy()
            pull = per_component(counts, spreads) * outer(averages - means, diagonal)
        else:
            means = averages + (self.beta0 / beta)[:, None] * (self.m0 - averages)
            strength = per_component(self.beta0 * counts / beta, spreads)
            pull = strength * outer(averages - self.m0, diagonal)
        scatter = self.scatter0 + self.structure.pool(
            per_component(counts, spreads) * spreads + pull
        )
        seen = np.full(len(counts), counts.sum()) if self.structure.shared else counts
        nu = self.nu0 + seen * (len(self.m0) if self.structure.round else 1)
        if "covariances" in self.held:
            covariances = np.broadcast_to(self.held["covariances"], spreads.shape).copy()
        else:
            covariances = scatter / per_component(nu, spreads)
            covariances = raise_to_floor(covariances, np.zeros(len(self.m0)))
        return {"means": means, "beta": beta, "nu": nu, "covariances": covariances}

    def expect(self, posterior: Parameters) -> tuple[Scorer, float]:
        """PRML 10.64 and 10.65: a Gaussian at the expected precision, lowered by a constant."""
        means, beta, size = posterior["means"], posterior["beta"], len(self.m0)
        whiteners, log_scales = whiten(posterior["covariances"])
        divergence = 0.0
        if "covariances" not in self.held:
            shortfall, divergence = self._expect_wishart(posterior["nu"], whiteners, log_scales)
            log_scales = log_scales + 0.5 * shortfall
        if "means" not in self.held:
            log_scales = log_scales - 0.5 * size / beta
            offsets, ratio = (means - self.m0)[:, :, None], self.beta0 / beta
            white = offsets * whiteners if self.structure.diagonal else offsets.mT @ whiteners
            divergence += 0.5 * size * (ratio - 1 - np.log(ratio)).sum()
            divergence += 0.5 * self.beta0 * np.vdot(white, white)
        return gaussian_scorer(means, whiteners, log_scales, self.centre, self.pairs), divergence

    def _expect_wishart(
        self, nu: Array, whiteners: Array, log_scales: Array
    ) -> tuple[Array, float]:
        """E ln |precision| - ln |E precision| for each component, and the total divergence."""
        size, diagonal = len(self.m0), self.structure.diagonal
        order = 1 if diagonal else size
        halves, halves0 = (nu[:, None] - np.arange(order)) / 2, (self.nu0 - np.arange(order)) / 2
        digammas = digamma(halves).sum(axis=1)
        shortfall = (digammas - order * np.log(nu / 2)) * (size / order)

        if diagonal:
            trace = whiteners[:, :, 0] ** 2 @ self.scatter0
        else:
            trace = (self.scatter0 @ whiteners * whiteners).sum(axis=(1, 2))
        log_ratio = 2 * (log_scales - self._log_scale0) - size * np.log(nu)
        gammas = gammaln(halves0).sum() - gammaln(halves).sum(axis=1)
        gammas += (nu - self.nu0) / 2 * digammas
        each = gammas * (size / order) + (trace - nu * size - self.nu0 * log_ratio) / 2
        # Whatever the structure ties together has been counted once for every use.
        uses = (len(nu) if self.structure.shared else 1) * (size if self.structure.round else 1)
        return shortfall, float(each.sum() / uses)

    @cached_property
    def _log_scale0(self) -> float:
        return float(whiten(self.scatter0[None])[1][0])

    def point(self, posterior: Parameters) -> Parameters:
        return {"means": posterior["means"], "covariances": posterior["covariances"]}

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        return _drawn(posterior, self.structure, "covariances" in self.held, rng)


def _drawn(
    posterior: Parameters, structure: Structure, known_covariances: bool, rng: np.random.Generator
) -> Parameters:
    covariances, (count, size) = posterior["covariances"], posterior["means"].shape
    own = slice(1 if structure.shared else count)
    nu, noise = posterior["nu"][own, None], rng.standard_normal((count, size))
    if structure.diagonal:
        if not known_covariances:
            chi_squares = rng.chisquare(nu, (len(nu), 1 if structure.round else size))
            covariances = covariances * (nu / np.maximum(chi_squares, 1e-100))
        noise *= np.sqrt(covariances)
    else:
        roots = np.linalg.cholesky(covariances[own])
        if not known_covariances:  # Bartlett's decomposition of a Wishart matrix.
            bartlett = rng.standard_normal(roots.shape) * _above_diagonal(size)
            chi_squares = np.maximum(rng.chisquare(nu - np.arange(size)), 1e-12)
            bartlett.reshape(len(nu), -1)[:, :: size + 1] = np.sqrt(chi_squares)
            roots = roots @ np.linalg.inv(bartlett) * np.sqrt(nu[:, :, None])
            covariances = raise_to_floor(roots @ roots.mT + 0 * covariances, np.zeros(size))
        noise = (roots @ noise[:, :, None])[:, :, 0]
    return {
        "means": posterior["means"] + noise / np.sqrt(posterior["beta"][:, None]),
        "covariances": covariances,
    }


@cache
def _above_diagonal(size: int) -> Array:
    return 1 - np.tri(size)
