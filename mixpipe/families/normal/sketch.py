"""A factor analyser's statistics, and its update.

In place of the D x D scatter S, a pass keeps its diagonal and its product with 2Q vectors, the
probes. That is all that one improving step from the pass's own parameters needs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixpipe import kernels
from mixpipe.core.features import Features
from mixpipe.core.types import Array, Parameters, Scales, unflattened
from mixpipe.families.normal.geometry import combine_moments, split_moments

_SUBSPACE_STEPS, _SPARE_DIRECTIONS = 5, 5
_FIRST_NOISE = 1e-3  # The least share of a variance that a start leaves to the noise.
_RESOLVED = 1e-12  # The least share of a variance that is still known after a subtraction.
_HEYWOOD = 1e-8  # A smaller share of a column's variance gains nothing, and costs digits.


def whitened_axes(loadings: Array, noise: Array) -> tuple[Array, Array, Array]:
    """The singular value decomposition of the loadings, in standard deviations of the noise."""
    return np.linalg.svd(loadings / np.sqrt(noise)[:, :, None], full_matrices=False)


def communalities(loadings: Array) -> Array:
    """The variance that each column owes to the factors."""
    return np.einsum("kdq,kdq->kd", loadings, loadings)


@dataclass
class Anchor:
    """The parameters at which a sketch is taken."""

    loadings: Array
    noise: Array
    pivots: Array
    """K x Q: the columns that say most about the factors. Only their noise can vanish."""

    @classmethod
    def at(cls, loadings: Array, noise: Array) -> Self:
        axes, strengths, _ = whitened_axes(loadings, noise)
        leverages = communalities(axes * (strengths / np.hypot(1, strengths))[:, None])
        return cls(loadings, noise, np.argsort(-leverages, axis=1)[:, : loadings.shape[2]])

    @property
    def at_pivots(self) -> tuple[Array, Array]:
        """An index into anything K x D."""
        return np.arange(len(self.pivots))[:, None], self.pivots

    @cached_property
    def regression(self) -> tuple[Array, Array]:
        """The factors given all but the pivots: K x D x Q slopes, and their covariance."""
        others = self.loadings.copy()
        others[self.at_pivots] = 0
        axes, strengths, turn = whitened_axes(others, self.noise)
        shrunk = turn / (1 + strengths**2)[:, :, None]
        slopes = axes @ (strengths[:, :, None] * shrunk) / np.sqrt(self.noise)[:, :, None]
        slopes[self.at_pivots] = 0
        return slopes, turn.mT @ shrunk

    @cached_property
    def probes(self) -> Array:
        """K x D x 2Q: they take a row to those expected factors, and to its pivots' cells."""
        picks = np.arange(self.noise.shape[1])[:, None] == self.pivots[:, None]
        return np.concatenate([self.regression[0], picks], axis=2)


@dataclass
class Sketch:
    moments: Array
    """The statistics of a diagonal Gaussian: each line has a count, means and variances."""
    products: Array
    """K x D x 2Q: the scatter per row, times the anchor's probes."""
    anchor: Anchor

    def __post_init__(self) -> None:
        size = self.products.shape[1]
        self.counts, self.means, self.variances = split_moments(self.moments, size, True)

    @classmethod
    def of_lines(cls, statistics: Array, size: int, n_factors: int) -> Self:
        """From the end of each line, since a t puts statistics of its own first."""
        shapes = (1 + 2 * size,), (size, 2 * n_factors), (size, n_factors), (size,), (n_factors,)
        lines = statistics[:, -sum(map(np.prod, shapes)) :]
        moments, products, loadings, noise, pivots = unflattened(lines, shapes)
        return cls(moments, products, Anchor(loadings, noise, pivots.astype(int)))

    def blended(self, shares: Array, diagonal: Array) -> Self:
        """With K x 1 shares of its scatter, and K x D more on the diagonal."""
        moments = self.moments.copy()
        moments[:, -diagonal.shape[1] :] = shares * self.variances + diagonal
        products = shares[:, :, None] * self.products + diagonal[:, :, None] * self.anchor.probes
        return replace(self, moments=moments, products=products)

    def lines(self) -> Array:
        anchor = self.anchor
        arrays = self.moments, self.products, anchor.loadings, anchor.noise, anchor.pivots
        return np.hstack([values.reshape(len(values), -1) for values in arrays])

    @staticmethod
    def blank_sums(probes: Array) -> tuple[Array, list[Array]]:
        """Zeros, and views of them: the count, and sums of x, of x^2 and of x x' probes."""
        sums = np.zeros((len(probes), 1 + probes.shape[1] * (2 + probes.shape[2])))
        return sums, _split_sums(sums, probes)

    @classmethod
    def of_sums(cls, sums: Array, origins: Array, anchor: Anchor) -> Self:
        averages = sums / np.maximum(sums[:, :1], 1e-300)
        _, shifts, squares, products = _split_sums(averages, anchor.probes)
        moments = np.hstack([sums[:, :1], origins + shifts, (squares - shifts**2).clip(0)])
        return cls(moments, products - _outer_times(shifts, anchor.probes), anchor)

    @classmethod
    def of_low_rank(cls, moments: Array, roots: Array, anchor: Anchor) -> Self:
        """Where the scatter is roots roots' off its diagonal."""
        rest = moments[:, -roots.shape[1] :] - communalities(roots)
        probes = anchor.probes
        return cls(moments, roots @ (roots.mT @ probes) + rest[:, :, None] * probes, anchor)

    def about(self, means: Array, scales: Array) -> Self:
        """With the scatter taken about other means, and then multiplied by K x 1 scales."""
        shifts = self.means - means
        variances = scales * (self.variances + shifts**2)
        products = scales[:, :, None] * (self.products + _outer_times(shifts, self.anchor.probes))
        moments = np.hstack([self.moments[:, :1], self.means - shifts, variances])
        return replace(self, moments=moments, products=products)


def _split_sums(sums: Array, probes: Array) -> list[Array]:
    return unflattened(sums, [(), probes.shape[1:2], probes.shape[1:2], probes.shape[1:]])


def _outer_times(offsets: Array, probes: Array) -> Array:
    return offsets[:, :, None] * (offsets[:, None] @ probes)


def improved(sketch: Sketch, floor: Array, held: Parameters) -> tuple[Array, Array]:
    """Loadings and noise variances no worse than the anchor's.

    EM alone nears a Heywood case ever more slowly, so each pivot's noise variance first goes to
    its exact maximum (ECME; Liu and Rubin 1998). Then comes a step of EM (PRML 12.69 and 12.70)
    that also fits the factors' covariance, and takes it into the loadings (PX-EM; Liu, Rubin and
    Wu 1998).
    """
    anchor, floor = sketch.anchor, np.maximum(floor, _RESOLVED * sketch.variances)
    pivots, uncertainty = anchor.at_pivots, anchor.regression[1]
    loadings, noise = anchor.loadings[pivots], anchor.noise[pivots]
    identity = np.broadcast_to(np.eye(noise.shape[1]), loadings.shape)
    # What the other columns leave unexplained of the pivots, as a map from the probes' values.
    to_residuals = np.concatenate([-loadings, identity], axis=2)
    probed, common = anchor.probes.mT @ sketch.products, loadings @ uncertainty @ loadings.mT

    def precision() -> Array:
        roots = kernels.whiten(common + noise[:, None] * identity)[0]
        return roots @ roots.mT

    if "noise_variances" not in held:
        scatter = to_residuals @ probed @ to_residuals.mT
        least = np.maximum(floor[pivots], np.minimum(noise, _HEYWOOD * sketch.variances[pivots]))
        for q in range(noise.shape[1]):
            line = precision()[:, q]
            slopes = line / line[:, q, None]
            observed = np.einsum("ki,kij,kj->k", slopes, scatter, slopes)
            noise[:, q] = np.maximum(noise[:, q] + observed - 1 / line[:, q], least[:, q])

    gain = uncertainty @ loadings.mT @ precision()
    left = identity - gain @ loadings
    to_factors = np.concatenate([left, gain], axis=2)
    between = sketch.products @ to_factors.mT
    among = to_factors @ probed @ to_factors.mT
    among += left @ uncertainty @ left.mT + (gain * noise[:, None]) @ gain.mT
    if (fixed := held.get("loadings")) is not None:
        rest = sketch.variances + np.vecdot(fixed @ among - 2 * between, fixed)
        return np.broadcast_to(fixed, between.shape), np.maximum(rest, floor)
    values, axes = np.linalg.eigh(among)
    loadings = between @ (axes / np.sqrt(np.maximum(values, _RESOLVED))[:, None])
    noise = np.maximum(sketch.variances - communalities(loadings), floor)
    return _principal(loadings, sketch.variances + floor, anchor.loadings), noise


def _principal(loadings: Array, variances: Array, like: Array) -> Array:
    """Rotated so that the standardised loadings are orthogonal, the strongest first.

    Signs follow those of `like`, or steps could not be extrapolated, nor refits compared.
    """
    weighted = loadings / variances[:, :, None]
    turn = np.linalg.eigh(weighted.mT @ loadings)[1][:, :, ::-1]
    agreement = np.einsum("kpq,kpq->kq", turn, weighted.mT @ like)
    return loadings @ (turn * np.where(agreement < 0, -1, 1)[:, None])


def first_sketch(
    block: Features, responsibilities: Array, moments: Array, floor: Array, n_factors: int
) -> Array:
    """Statistics before there are parameters, given those of a diagonal Gaussian."""
    size, lines = len(floor), []
    span = np.random.default_rng(0).normal(size=(size, min(size, n_factors + _SPARE_DIRECTIONS)))
    for weights, line in zip(responsibilities, moments[:, None], strict=True):
        count, means, variances = split_moments(line, size, True)
        members = np.flatnonzero(weights)
        rows = block.values[members]
        rows -= means
        if block.missing:
            np.copyto(rows, 0, where=np.isnan(rows))
        rows *= np.sqrt(weights[members] / count.clip(1e-300))[:, None]
        loadings, noise = _principal_factors(rows, variances[0], floor, span, n_factors)
        anchor = Anchor.at(loadings[None], noise[None])
        lines.append(Sketch.of_low_rank(line, rows.T[None], anchor).lines())
    return np.vstack(lines)


def _principal_factors(
    rows: Array, variances: Array, floor: Array, span: Array, n_factors: int
) -> tuple[Array, Array]:
    """Rough loadings and noise variances for the scatter rows' rows.

    Given the noise, the best loadings are leading eigenvectors of the whitened scatter (Jöreskog
    1967). Each step of a subspace iteration toward those also revises the noise.
    """
    least = np.maximum(floor, _FIRST_NOISE * variances)
    noise = np.maximum(variances, least)
    span = rows.T @ (rows @ (span / np.sqrt(noise)[:, None]))
    for _ in range(_SUBSPACE_STEPS):
        deviations = np.sqrt(noise)[:, None]
        basis = np.linalg.qr(span / deviations)[0]
        within = rows @ (basis / deviations)
        values, axes = np.linalg.eigh(within.T @ within)
        values, directions = values[::-1][:n_factors], basis @ axes[:, ::-1][:, :n_factors]
        # Loadings of zero would stay zero.
        loadings = deviations * directions * np.sqrt(np.maximum(values - 1, 0.01 * abs(values)))
        noise, span = np.maximum(variances - np.vecdot(loadings, loadings), least), rows.T @ within
    return loadings * np.where(directions.sum(axis=0) < 0, -1, 1), noise


def combine_sketches(
    first: Array, second: Array, scales: Scales, floor: Array, n_factors: int
) -> Array:
    """Exact for lines with the same anchor, such as those of two blocks. Others, such as two
    components that merge, are pooled as the analysers that they would give.
    """
    size = len(floor)
    one, other = (Sketch.of_lines(each, size, n_factors) for each in (first, second))
    moments = combine_moments(one.moments, other.moments, scales, size)
    share = scales[1] * second[:, :1] / np.maximum(moments[:, :1], 1e-300)
    apart = np.sqrt((share * (1 - share)).clip(0)) * (other.means - one.means)
    products = one.products + share[:, :, None] * (other.products - one.products)
    if apart.any():
        products += _outer_times(apart, one.anchor.probes)
    lines = Sketch(moments, products, one.anchor).lines()
    cut = moments.shape[1] + products[0].size
    unlike = (first[:, cut:] != second[:, cut:]).any(axis=1) & (share[:, 0] > 0)
    if unlike.any():
        parts = [apart[unlike, :, None]]
        for own, weights in (first, 1 - share), (second, share):
            sketch = Sketch.of_lines(own[unlike], size, n_factors)
            loadings = improved(sketch, floor, {"noise_variances": sketch.anchor.noise})[0]
            parts.append(np.sqrt(weights[unlike, :, None].clip(0)) * loadings)
        lines[unlike] = _truncated(moments[unlike], np.dstack(parts), floor, n_factors).lines()
    return lines


def _truncated(moments: Array, roots: Array, floor: Array, n_factors: int) -> Sketch:
    """Anchored at the directions of the roots that stand out most from the noise."""
    variances = moments[:, -len(floor) :]
    floor = np.maximum(floor, _RESOLVED * variances)
    turn = whitened_axes(roots, np.maximum(variances - communalities(roots), floor))[2]
    loadings = _principal(
        roots @ turn[:, :n_factors].mT, variances + floor, roots[..., -n_factors:]
    )
    anchor = Anchor.at(loadings, np.maximum(variances - communalities(loadings), floor))
    return Sketch.of_low_rank(moments, roots, anchor)
