"""Distances and sums under covariances L L' + diag(noise), with no D x D matrix (PRML C.7)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixpipe import kernels
from mixpipe.core.features import Features
from mixpipe.core.types import Array
from mixpipe.families.normal.geometry import MAX_CANCELLED, Geometry, Offsets
from mixpipe.families.normal.sketch import Anchor, Sketch, whitened_axes


@dataclass
class LowRankGeometry(Geometry):
    """The factors are rotated so that a complete row leaves them independent."""

    means: Array
    loadings: Array
    noise: Array

    def __post_init__(self) -> None:
        axes, strengths, _ = whitened_axes(self.loadings, self.noise)
        self.deviations = np.sqrt(self.noise)
        self.white = axes * strengths[:, None]
        """K x D x Q: the loadings, in standard deviations of the noise."""
        self.precisions = 1 + strengths**2
        """K x Q: those of the factors, given a complete row."""
        self.log_scales = (
            -(np.log(self.noise).sum(axis=1) + np.log(self.precisions).sum(axis=1)) / 2
        )

    @property
    def inverse_diagonals(self) -> Array:
        explained = np.vecdot(self.white, self.white / self.precisions[:, None])
        return np.maximum(1 - explained, 1e-16) / self.noise

    @cached_property
    def anchor(self) -> Anchor:
        return Anchor.at(self.loadings, self.noise)

    @cached_property
    def expansion(self) -> "_Expansion":
        return _Expansion(self)

    def offsets(self, block: Features) -> "LowRankOffsets":
        return LowRankOffsets(block, self)

    def finish(self, sums: Array) -> Array:
        return Sketch.of_sums(sums, self.means, self.anchor).lines()


class _Expansion:
    """Distances from many components by two matrix products, for those that it leaves exact."""

    def __init__(self, geometry: LowRankGeometry) -> None:
        inverse, size = 1 / geometry.noise, geometry.means.shape[1]
        # The median, so that a tight component on a stray row costs the others nothing.
        self.origin = np.sort(geometry.means, axis=0)[len(inverse) // 2]
        means = geometry.means - self.origin
        constants = np.vecdot(means * inverse, means)
        cancelled = constants + geometry.precisions.sum(axis=1)
        # A log-density grows with the columns, and so may its rounding.
        self.exact = exact = cancelled < MAX_CANCELLED * max(1, size / 10)
        directions = geometry.white.mT / geometry.deviations[:, None]
        directions /= np.sqrt(geometry.precisions)[:, :, None]
        self.linear = np.hstack([-2 * (means * inverse)[:, None], directions])[exact]
        self.shifts = np.hstack([constants[:, None, None], -directions @ means[:, :, None]])[exact]
        self.inverse = inverse[exact]

    def distances(self, rows: Array) -> Array:
        offsets = rows - self.origin
        found = self.linear.reshape(-1, rows.shape[1]) @ offsets.T
        found = found.reshape(*self.linear.shape[:2], len(rows))
        found += self.shifts
        distances = self.inverse @ np.square(offsets, out=offsets).T
        distances += found[:, 0]
        distances -= np.einsum("kqb,kqb->kb", found[:, 1:], found[:, 1:])
        return distances.clip(0, out=distances)


class LowRankOffsets(Offsets):
    def __init__(self, block: Features, geometry: LowRankGeometry) -> None:
        self.block, self.geometry = block, geometry
        self.log_spread = np.zeros((len(geometry.means), 1))
        if (missing := block.missing) is None:
            return
        self._patterns = missing.patterns.astype(float)
        seen, identity = 1 - self._patterns, np.eye(geometry.white.shape[2])
        each = (kernels.whiten(identity + _products(seen, own, own)) for own in geometry.white)
        self.roots, log_scales = map(np.array, zip(*each, strict=True))
        """K x P x Q x Q: U U' is the covariance of the factors, given a pattern's cells."""
        self.log_spread = np.log(geometry.noise) @ self._patterns.T + 2 * log_scales
        self.log_spread += np.log(geometry.precisions).sum(axis=1, keepdims=True)

    def posterior(self, k: int, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """The rows' offsets in deviations of the noise, and their expected factors (PRML 12.66)."""
        geometry, missing = self.geometry, self.block.missing
        offsets, white = self.block.values[rows] - geometry.means[k], geometry.white[k]
        offsets /= geometry.deviations[k]
        if missing is None:
            return offsets, offsets @ white / geometry.precisions[k]
        unseen, roots = np.isnan(offsets), self.roots[k, missing.pattern_of[rows]]
        np.copyto(offsets, 0, where=unseen)
        factors = (roots @ (roots.mT @ (offsets @ white)[:, :, None]))[:, :, 0]
        np.copyto(offsets, factors @ white.T, where=unseen)
        return offsets, factors

    def distances(self) -> Array:
        geometry, values = self.geometry, self.block.values
        distances = np.empty((len(geometry.means), len(values)))
        exact = np.zeros(len(distances), bool) if self.block.missing else geometry.expansion.exact
        if exact.any():
            distances[exact] = geometry.expansion.distances(values)
        for k in np.flatnonzero(~exact).tolist():  # As a sum of squares, in which nothing cancels.
            residuals, factors = self.posterior(k)
            residuals -= factors @ geometry.white[k].T
            distances[k] = np.vecdot(residuals, residuals) + np.vecdot(factors, factors)
        return distances

    def sums(self, origins: Array, responsibilities: Array, scaled: Array | None = None) -> Array:
        """About the components' own means. In many columns a row belongs to few components, so
        each visits only its own rows.
        """
        probes = self.geometry.anchor.probes
        weights = responsibilities if scaled is None else scaled
        sums, (counts, firsts, squares, products) = Sketch.blank_sums(probes)
        counts[:] = weights.sum(axis=1)
        for k in np.flatnonzero(responsibilities.any(axis=1)).tolist():
            members = np.flatnonzero(responsibilities[k])
            if self.block.missing:
                squares[k], products[k] = self._unseen(k, members, responsibilities[k, members])
            offsets, own = self._filled(k, members), weights[k, members]
            firsts[k] = own @ offsets
            products[k] += offsets.T @ (own[:, None] * (offsets @ probes[k]))
            squares[k] += own @ np.square(offsets, out=offsets)
        return sums

    def _filled(self, k: int, rows: Array) -> Array:
        """The rows' offsets from a component's mean."""
        if self.block.missing:
            return self.posterior(k, rows)[0] * self.geometry.deviations[k]
        offsets = self.block.values[rows]
        return np.subtract(offsets, self.geometry.means[k], out=offsets)

    def _unseen(self, k: int, rows: Array, weights: Array) -> tuple[Array, Array]:
        """The missing cells' total covariance given the others: its diagonal, and its product
        with the probes.
        """
        assert self.block.missing
        geometry, probes = self.geometry, self.geometry.anchor.probes[k]
        totals = np.bincount(self.block.missing.pattern_of[rows], weights)
        present = np.flatnonzero(totals)
        totals, patterns, roots = totals[present], self._patterns[present], self.roots[k, present]
        loadings = geometry.white[k] * geometry.deviations[k, :, None]
        covariances = totals[:, None, None] * roots @ roots.mT
        noise = totals @ patterns * geometry.noise[k]

        def through_loadings(matrices: Array) -> Array:
            return np.einsum("dq,dqj->dj", loadings, np.tensordot(patterns.T, matrices, 1))

        return (
            noise + np.vecdot(through_loadings(covariances), loadings),
            noise[:, None] * probes
            + through_loadings(covariances @ _products(patterns, loadings, probes)),
        )

    def imputed(self, responsibilities: Array) -> Array:
        expected = responsibilities @ self.geometry.means
        for k in np.flatnonzero(responsibilities.any(axis=0)).tolist():
            rows = np.flatnonzero(responsibilities[:, k])
            expected[rows] += responsibilities[rows, k, None] * self._filled(k, rows)
        return np.where(np.isnan(self.block.values), expected, self.block.values)


def _products(masks: Array, left: Array, right: Array) -> Array:
    """left' diag(mask) right, for each of P x D masks."""
    return np.tensordot(masks, left[:, :, None] * right[:, None, :], 1)
