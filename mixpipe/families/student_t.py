"""Student-t components: Gaussians whose precision each row scales by a Gamma variable u
(Peel and McLachlan 2000)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, ndtri, stdtrit, zeta

from mixpipe.core.family import Family, bound
from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.scorer import Collector, Scorer
from mixpipe.core.types import Array, Parameters, Positive, Scales, per_component
from mixpipe.families.normal.elliptical import Elliptical
from mixpipe.families.normal.geometry import Geometry

_FREEDOM = "degrees_of_freedom"
_LEAST, _FIRST, _MOST = 1.0, 8.0, 200.0
_POWERS = {"covariances": 1, "noise_variances": 1, "loadings": 0.5}  # Of a scale matrix's size.


@register("family", "student_t")
@dataclass
class StudentT(Elliptical):
    """Real columns with heavy tails, so that outliers barely move a component.

    `covariances` are the scale matrices. The statistics are the count, the sum of
    E[u - ln u - 1], and the Gaussian's with each row weighted by E[u].
    """

    degrees_of_freedom: Positive | None = None
    """Learned for each component, between 1 and 200, unless given."""

    _roles = "location", "scale"

    @property
    def parameters(self) -> dict[str, Parameter]:
        freedom = Parameter("positive", (), fixed=self.degrees_of_freedom)
        return super().parameters | {_FREEDOM: freedom}

    def scorer_at(self, geometry: Geometry, parameters: Parameters) -> Scorer:
        return _Scorer(geometry, np.maximum(parameters[_FREEDOM], 1e-3)[:, None])

    def occam_cost(self, parameters: Parameters, counts: Array) -> float:
        freedom = 0 if self.degrees_of_freedom else np.log1p(counts).sum() / 2
        return super().occam_cost(parameters, counts) + freedom

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        moments = super().statistics(block, responsibilities)
        return np.hstack([moments[:, :1], moments[:, :1] * _excess(_FIRST / 2), moments])

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        moments = super().combine(first[:, 2:], second[:, 2:], scales)
        return np.hstack([scales[0] * first[:, :2] + scales[1] * second[:, :2], moments])

    def moments(self, statistics: Array) -> tuple[Array, Array, Array]:
        scaled, means, spreads = super().moments(statistics[:, 2:])
        counts = statistics[:, 0]
        return counts, means, spreads * per_component(scaled / counts.clip(1e-300), spreads)

    def _about(self, statistics: Array, means: Array) -> Array:
        scale = statistics[:, 2:3] / statistics[:, :1]
        return super()._about(statistics, means) * np.sqrt(scale)

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        """The degrees of freedom solve ln(v / 2) - digamma(v / 2) = mean E[u - ln u - 1]."""
        excess = (statistics[:, 1] / statistics[:, 0]).clip(_excess(_MOST / 2), _excess(_LEAST / 2))
        half = 0.5 / excess + 1 / 6
        for _ in range(4):  # Newton's method on 1 / half, in which the curve is nearly straight.
            half = 1 / (1 / half + (_excess(half) - excess) / (half - half**2 * zeta(2, half)))
        return super().estimate(statistics, previous) | {_FREEDOM: 2 * half}

    def _as_gaussians(self, parameters: Parameters) -> Parameters:
        scales, reach = (
            parameters["covariances"],
            stdtrit(parameters[_FREEDOM], 0.999) / ndtri(0.999),
        )
        return parameters | {"covariances": scales * per_component(reach**2, scales)}

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        half = parameters[_FREEDOM][labels, None] / 2
        noise = self.normal_rows(parameters | {"means": 0 * parameters["means"]}, labels, rng)
        return parameters["means"].take(labels, 0) + noise * np.sqrt(
            half / rng.standard_gamma(half)
        )

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        """Given cells add degrees of freedom, and widen a component that they lie far from."""
        family, narrowed = super().conditional(parameters, row, kept)
        if not (n_given := (row == row).sum()):
            return family, narrowed
        offsets, freedom = (
            self.geometry(parameters).offsets(self.encode(row[None])),
            parameters[_FREEDOM],
        )
        widening = (freedom + offsets.distances()[:, 0]) / (freedom + n_given)
        for name in narrowed.keys() & _POWERS:
            narrowed[name] = narrowed[name] * per_component(
                widening ** _POWERS[name], narrowed[name]
            )
        loose = "factor" if self._analysers else "diag" if self.structure.diagonal else "full"
        family = bound(
            family, family.columns, family.facts, {}, covariance=loose, **{_FREEDOM: None}
        )
        return family, narrowed | {_FREEDOM: freedom + n_given}


def _excess(half: Array | float) -> Array:
    return np.log(half) - digamma(half)


@dataclass
class _Scorer(Scorer):
    geometry: Geometry
    freedom: Array

    @property
    def portable(self) -> bool:
        return self.geometry.portable

    def score(self, block: Features) -> tuple[Array, Collector]:
        offsets, means, freedom = self.geometry.offsets(block), self.geometry.means, self.freedom
        n_seen = means.shape[1] - offsets.n_missing
        shape = (freedom + n_seen) / 2
        peaks = gammaln(shape) - gammaln(freedom / 2) - n_seen / 2 * np.log(np.pi * freedom)
        peaks += self.geometry.log_scales[:, None] + offsets.log_spread / 2
        stretch, library = offsets.distances(), block.library
        stretch /= block.place(freedom)
        log_stretch = library.log1p(stretch)
        scores = log_stretch * offsets.by_row(-shape)
        scores += offsets.by_row(peaks)  # In place, as fresh memory costs more than the sum.

        def collect(responsibilities: Array) -> Array:
            # Given the row, u is Gamma with this shape, and rate (1 + stretch) * freedom / 2.
            room = stretch + 1
            library.divide(responsibilities, room, out=room)
            room *= offsets.by_row(2 * shape / freedom)
            sums, counts = (
                offsets.sums(means, responsibilities, room),
                responsibilities.sum(axis=1),
            )
            log_peak = offsets.by_row(digamma(shape) - np.log(freedom / 2))
            log_u = library.subtract(log_peak, log_stretch, out=room)
            excess = sums[:, 0] - library.linalg.vecdot(responsibilities, log_u) - counts
            return library.column_stack([counts, excess, sums])

        return scores, collect

    def finish(self, sums: Array) -> Array:
        return np.hstack([sums[:, :2], self.geometry.finish(sums[:, 2:].copy())])
