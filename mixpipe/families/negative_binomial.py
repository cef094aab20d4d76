"""Counts that vary more than a Poisson's: the variance is mean + mean^2 / size.

The log-density is linear in x but for ln Gamma(x + size) - ln Gamma(size), the sum over j < x of
ln(size + j). With u = size / (size + j), the sums of 1, u and u^2 over those terms bound its slope
at any other size, by Jensen's inequality. The update maximises that bound, so it never lowers the
likelihood, and as the bound has the right curvature it converges as fast as Newton's method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, zeta

from mixpipe.core.data import Data
from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.roots import root
from mixpipe.core.scorer import Collector, Scorer
from mixpipe.core.types import Array, Parameters
from mixpipe.families.counts import FLOOR, Counts

_SIZES = 1e-4, 1e6  # At the greatest it is a Poisson, unless the counts are nearly as large.
_STARTING_STEPS = 2


@register("family", "negative_binomial")
@dataclass
class NegativeBinomial(Counts):
    """Overdispersed counts, with a mean and a size for each component and column."""

    @property
    def plain_parameters(self) -> dict[str, Parameter]:
        return {"means": Parameter("positive", role="mean"), "sizes": Parameter("positive")}

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        means, sizes = np.maximum(parameters["means"], FLOOR), parameters["sizes"].clip(*_SIZES)
        return -sizes * np.log1p(means / sizes), -np.log1p(sizes / means)

    def scorer(self, parameters: Parameters) -> Scorer:
        return _Scorer(super().scorer(parameters), parameters["sizes"].clip(*_SIZES))

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        sums, sizes = (
            block.sums(responsibilities),
            np.ones((len(responsibilities), len(self.columns))),
        )
        tally = _Tally(block.values[:, : len(self.columns)])
        for _ in range(_STARTING_STEPS):
            sizes = self.estimate(tally.extend(sums, sizes, responsibilities), None)["sizes"]
        return tally.extend(sums, sizes, responsibilities)

    def from_averages(self, averages: Array) -> Parameters:
        first, second, logs, total = np.split(averages, 4, axis=1)
        total = np.maximum(total, 1e-100)
        means, previous = np.maximum(self.held.get("means", total), FLOOR), logs / total
        if "sizes" in self.held:
            return {"means": means + 0 * total, "sizes": self.held["sizes"] + 0 * total}
        first = first.clip(1e-30 * total, total)
        rest = np.maximum(total - first, 1e-30 * total)
        # Rounding grows with the size, and too large a second moment only makes the bound safer.
        second = second + 2e-14 * np.exp(previous) * np.minimum(total, 1)
        # The averages of u and of 1 - u, each weighted by itself.
        upper = (second / first).clip(first / total, 1)
        lower = ((rest - first + second) / rest).clip(rest / total, 1)

        def descent(log_sizes: Array) -> Array:
            sizes, ratio = np.exp(log_sizes), np.exp(log_sizes - previous)
            rising = first * ratio / (1 - upper + ratio * upper)
            falling = total - rest / (lower + ratio * (1 - lower))
            linear = sizes * (np.log1p(means / sizes) + (total - means) / (sizes + means))
            return (1 + sizes) * (linear - np.where(ratio > 1, rising, falling))

        sizes = np.exp(root(descent, previous, *np.log(_SIZES)))
        return {"means": means + 0 * total, "sizes": sizes}

    def plain_moments(self, parameters: Parameters) -> tuple[Array, Array]:
        means = parameters["means"]
        return means, means + means**2 / parameters["sizes"].clip(*_SIZES)

    def plain_sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> Array:
        sizes = parameters["sizes"].clip(*_SIZES)[labels]
        return rng.poisson(rng.gamma(sizes, parameters["means"][labels] / sizes))

    def coordinates(self, sample: Data) -> Array:
        return Data(np.log1p(sample.dense(), dtype=float), weights=sample.weights).standardised()


class _Tally:
    """A block's cells as entries in a table. Small counts repeat, so equal ones share an entry."""

    def __init__(self, rows: Array) -> None:
        from scipy.sparse import csr_array

        size, shared = rows.shape[1], int(min(rows.max(initial=0) + 1, len(rows) // 4))
        large = np.nonzero(rows >= shared)
        entries = rows.astype(np.int64) + shared * np.arange(size)
        entries[large] = shared * size + np.arange(len(large[0]))
        self.values = np.concatenate([np.tile(np.arange(shared), size), rows[large]])
        self.columns = np.concatenate([np.arange(size).repeat(shared), large[1]])
        cells = np.ones(rows.size), entries.ravel(), size * np.arange(len(rows) + 1)
        self.entries = csr_array(cells, (len(rows), len(self.values)))

    def scores(self, sizes: Array) -> Array:
        terms = gammaln(sizes[:, self.columns] + self.values) - gammaln(sizes)[:, self.columns]
        return (self.entries @ terms.T).T

    def extend(self, sums: Array, sizes: Array, responsibilities: Array) -> Array:
        """After the count: the sums of u, u^2 and x ln size, which says where they were taken."""
        counts, own = (self.entries.T @ responsibilities.T).T, sizes[:, self.columns]
        first = own * (digamma(own + self.values) - digamma(sizes)[:, self.columns])
        second = own**2 * (zeta(2, sizes)[:, self.columns] - zeta(2, own + self.values))
        cells = np.arange(sizes.size).reshape(sizes.shape)[:, self.columns].ravel()
        added = [
            np.bincount(cells, (counts * terms).ravel(), sizes.size).reshape(sizes.shape)
            for terms in (first, second)
        ]
        logs = np.log(sizes) * sums[:, 1 : 1 + sizes.shape[1]]
        return np.hstack([sums[:, :1], *added, logs, sums[:, 1:]])


@dataclass
class _Scorer(Scorer):
    linear: Scorer
    sizes: Array

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores, collect = self.linear.score(block)
        tally = _Tally(block.values[:, : self.sizes.shape[1]])
        return scores + tally.scores(self.sizes), lambda responsibilities: tally.extend(
            collect(responsibilities), self.sizes, responsibilities
        )
