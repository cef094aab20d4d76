"""Gaussian components for columns as tables really hold them: skewed, tied, coded or mistyped."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import factorial
from typing import Literal, get_args

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound
from mixpipe.core.features import Features
from mixpipe.core.joining import Joint, joined
from mixpipe.core.parameters import Parameter, Role, Simplex, variances_of
from mixpipe.core.registry import register
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.shrinkage import Amount, Shrinking
from mixpipe.core.types import Array, Parameters, Scales
from mixpipe.families.categorical import Categorical
from mixpipe.families.gaussian import Gaussian
from mixpipe.families.normal.geometry import Geometry
from mixpipe.families.normal.outliers import Outliers
from mixpipe.families.normal.recording import as_recorded, rounding_of
from mixpipe.families.normal.scale import survey_columns
from mixpipe.families.normal.shapes import coarsely, survey_shapes
from mixpipe.families.normal.warp import Warp

Structure = Literal["full", "tied", "diag", "spherical"]
STRUCTURES = get_args(Structure)
_LATENT, _MASSES = "latent_", "mass_probabilities"
_ROLES: dict[str, Role] = {"means": "latent mean", "covariances": "latent variance"}
_GRID = np.linspace(-6, 6, 121)
_ORDERS = 8


@register("family", "transformed")
@dataclass
class Transformed(Shrinking, Family):
    """A Gaussian on scales chosen for each column, with masses for values that lie apart.

    Its statistics are the latent Gaussian's, then the count, the sums of the warped cells'
    rounding variances, and how many cells are of each kind.
    """

    covariance: Structure = "full"
    plain: list[str] | None = None
    """Columns to leave on their own scale."""
    skew: bool = field(default=True, kw_only=True)
    """Whether a skewed column is put on a logarithmic or root scale."""
    shrinkage: Amount = field(default="auto", kw_only=True)

    takes_missing = True

    def survey(self, data: Data) -> Parameters:
        if not self.shrinkage:
            raise MixpipeError("The transformed family needs a shrinkage above 0.")
        facts = Gaussian(self.covariance, shrinkage=self.shrinkage).survey(data)
        kept = {index for index, name in enumerate(data.columns) if name in (self.plain or ())}
        facts |= survey_shapes(data, facts["step"], kept, self.skew)
        own, sample = bound(self, data.columns, facts, {}), data.sample()
        if not own.departs:
            return facts | {"kind_counts": np.zeros((len(data.columns), 0))}
        cells, kinds, _ = own.outliers.separated(sample.dense())
        facts["kind_counts"] = own.outliers.counts(kinds, sample.row_weights())
        latent = survey_columns(Data(own._latent_cells(cells.copy())[0], weights=sample.weights))
        changed = np.union1d(own._warped, own.outliers.indices)
        for name in ("centre", "variance", "floor"):
            facts[name][changed] = latent[name][changed]
        facts["rounding"] = rounding_of(facts)
        facts["rounding"][own._warped] = facts["floor"][own._warped]  # The rest varies by cell.
        # A mass that lies apart is no end of the scale, but amounts end at zero.
        is_apart = (facts["limits"][:, :, None] == facts["masses"][:, None]).any(axis=2)
        limits = np.where(is_apart, [-np.inf, np.inf], facts["limits"])
        is_skewed, (low, high) = facts["power"] != 1, (np.fmin.reduce(cells), np.fmax.reduce(cells))
        is_amount = (low >= 0) & (is_skewed | (facts["masses"] == 0).any(axis=1))
        limits[is_amount & np.isinf(limits[:, 0]), 0] = 0
        # Far beyond the data, the tail of a logarithm is no longer to be believed.
        for index in np.flatnonzero(is_skewed):
            span = high[index] - low[index]
            ends = np.array(
                [coarsely(end, span) for end in (low[index] - span, high[index] + span)]
            )
            limits[index] = np.where(np.isinf(limits[index]), ends, limits[index])
        facts["limits"] = limits
        return facts

    @cached_property
    def warp(self) -> Warp:
        return Warp.of(self.facts)

    @cached_property
    def outliers(self) -> Outliers:
        return Outliers.of(self.facts)

    @cached_property
    def _warped(self) -> Array:
        return self.warp.changed

    @property
    def departs(self) -> bool:
        """Whether it differs from a Gaussian on these columns."""
        return bool(len(self._warped) or len(self.outliers.indices))

    @cached_property
    def latent(self) -> Gaussian:
        gaussian = Gaussian(self.covariance, shrinkage=self.shrinkage)
        return bound(gaussian, self.columns, self.facts, {})

    @cached_property
    def _kinds(self) -> Categorical | None:
        """Whether a cell is an ordinary one, one of its column's masses, or a stray."""
        indices, sizes = self.outliers.indices, self.outliers.sizes
        if not len(indices):
            return None
        facts = {
            "values": np.concatenate([np.arange(float(size)) for size in sizes]),
            "sizes": sizes,
            "counts": self.facts["kind_counts"][indices, : sizes.max()],
            "total_weight": self.facts["total_weight"],
        }
        columns = tuple(self.columns[index] for index in indices)
        return bound(Categorical(shrinkage="auto"), columns, facts, {})

    @property
    def parameters(self) -> dict[str, Parameter]:
        declared = {
            _LATENT + name: Parameter(
                each.constraint, each.axes, role=_ROLES[name], shared=each.shared
            )
            for name, each in self.latent.parameters.items()
        }
        if self._kinds:
            simplex = self._kinds.parameters["probabilities"].constraint
            assert isinstance(simplex, Simplex)
            declared[_MASSES] = Parameter(simplex, np.shape(simplex.used))
        return declared

    def _latent_cells(self, cells: Array) -> tuple[Array, Array]:
        """In place; and the logarithm of the slope at each warped cell."""
        cells[:, self._warped], log_slopes = self.warp.at(self._warped).forward(
            cells[:, self._warped]
        )
        return cells, log_slopes

    def _cells(self, latent: Array) -> Array:
        latent[..., self._warped] = self.warp.at(self._warped).inverse(latent[..., self._warped])
        return latent

    def encode(self, rows: Array) -> Features:
        cells, kinds, log_base = self.outliers.separated(rows)
        cells, log_slopes = self._latent_cells(cells)
        roundings = np.nan_to_num(np.exp(2 * log_slopes) * self.warp.step[self._warped] ** 2 / 12)
        others = Features.dense(roundings)
        if self._kinds:
            others = self._kinds.encode(kinds)._replace(values=others.values, centre=others.centre)
        others = others._replace(log_base=log_base + np.nansum(log_slopes, axis=1))
        return joined([self.latent.encode(cells), others])

    @cached_property
    def _joint(self) -> Joint:
        return Joint([*self.encode(np.empty((0, len(self.columns)))).parts])

    def _scorer(self, parameters: Parameters, geometry: Geometry, fitting: bool) -> Scorer:
        coefficients = np.zeros((len(geometry.means), 1 + len(self._warped)))
        if fitting:
            coefficients[:, 1:] = geometry.inverse_diagonals[:, self._warped] / -2
        if self._kinds:
            own = self._kinds.scorer(_of_kinds(parameters)).coefficients
            coefficients = np.hstack([coefficients, own[:, 1:]])
        return self._joint.scorer([self.latent.scorer_at(geometry, {}), LinearScorer(coefficients)])

    def scorer(self, parameters: Parameters) -> Scorer:
        return self._scorer(parameters, self.latent.geometry(_of_latent(parameters)), False)

    def penalised(self, parameters: Parameters) -> tuple[Scorer, float]:
        geometry, penalty = self.latent.penalised_geometry(_of_latent(parameters))
        if self._kinds:
            penalty += self._kinds.penalised(_of_kinds(parameters))[1]
        return self._scorer(parameters, geometry, True), penalty

    def occam_cost(self, parameters: Parameters, counts: Array) -> float:
        cost = self.latent.occam_cost(_of_latent(parameters), counts)
        return cost + (self._kinds.occam_cost(_of_kinds(parameters), counts) if self._kinds else 0)

    def describe_columns(self) -> list[str]:
        return self.latent.describe_columns()

    def describe_shrinkage(self, parameters: Parameters) -> str:
        return self.latent.describe_shrinkage(_of_latent(parameters))

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        latent, others = block.parts
        moments = self.latent.statistics(latent, responsibilities)
        return np.hstack([moments, others.sums(responsibilities)])

    @cached_property
    def _cut(self) -> int:
        size = len(self.columns)
        return 1 + size + (size if self.latent.structure.diagonal else size * size)

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        combined, cut = super().combine(first, second, scales), self._cut
        combined[:, :cut] = self.latent.combine(first[:, :cut], second[:, :cut], scales)
        return combined

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        size, cut, n_warped = len(self.columns), self._cut, len(self._warped)
        moments, stride = statistics[:, :cut].copy(), 1 if cut == 1 + 2 * size else 1 + size
        roundings = statistics[:, cut + 1 : cut + 1 + n_warped] / np.maximum(moments[:, :1], 1e-300)
        moments[:, 1 + size + stride * self._warped] += roundings
        found = self.latent.estimate(moments, previous and _of_latent(previous))
        parameters = {_LATENT + name: values for name, values in found.items()}
        if self._kinds:
            own = self._kinds.estimate(
                statistics[:, cut + n_warped :], previous and _of_kinds(previous)
            )
            parameters[_MASSES] = own["probabilities"]
        return parameters

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        rows = self._cells(self.latent.normal_rows(_of_latent(parameters), labels, rng))
        rows = as_recorded(rows, self.facts)
        if self._kinds:
            self.outliers.place(rows, self._kinds.sample(_of_kinds(parameters), labels, rng), rng)
        return rows

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        """The expectation on the latent scale, which for a skewed column is nearer the median."""
        cells = self._latent_cells(self.outliers.separated(rows)[0])[0]
        filled = self._cells(self.latent.impute(_of_latent(parameters), cells, responsibilities))
        filled *= 1 - responsibilities @ self._zeros(parameters)
        return np.where(np.isnan(rows), filled.clip(*self.facts["limits"].T), rows)

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        cells = self._latent_cells(self.outliers.separated(row[None])[0])[0][0]
        latent, found = self.latent.conditional(_of_latent(parameters), cells, kept)
        family = bound(self, latent.columns, latent.facts, {})
        narrowed = {_LATENT + name: values for name, values in found.items()}
        if family._kinds:
            own = self.outliers.indices.searchsorted(kept[family.outliers.indices])
            narrowed[_MASSES] = parameters[_MASSES][:, own, : family.outliers.sizes.max()]
        return family, narrowed

    def _zeros(self, parameters: Parameters) -> Array:
        """K x D: the probability of a mass at zero, which is an amount and not a code."""
        zeros = np.zeros(parameters[_LATENT + "means"].shape)
        for position, kind in np.argwhere(self.outliers.masses == 0):
            zeros[:, self.outliers.indices[position]] = parameters[_MASSES][:, position, 1 + kind]
        return zeros

    def component_moments(self, parameters: Parameters, diagonal: bool) -> tuple[Array, Array]:
        """In the columns' own units, by Mehler's formula. Codes and strays are left out."""
        means, covariances = _of_latent(parameters).values()
        deviations, weights = np.sqrt(variances_of(covariances)), np.exp(-(_GRID**2) / 2)
        weights /= weights.sum()
        cells = self._cells(means + _GRID[:, None, None] * deviations).clip(*self.facts["limits"].T)
        centres, present = np.tensordot(weights, cells, 1), 1 - self._zeros(parameters)
        cells -= centres
        variances = np.tensordot(weights, cells**2, 1) + (1 - present) * centres**2
        variances = np.maximum(present * variances, self.facts["floor"])
        if diagonal or covariances.ndim == 2:
            return present * centres, variances
        correlations = covariances / deviations[:, :, None] / deviations[:, None]
        terms, result = (
            np.tensordot(hermevander(_GRID, _ORDERS).T * weights, cells, 1),
            0 * covariances,
        )
        for order, term in list(enumerate(present * terms))[1:]:
            result += correlations**order * term[:, :, None] * term[:, None] / factorial(order)
        np.einsum("kii->ki", result)[:] = variances
        return present * centres, result

    def coordinates(self, sample: Data) -> Array:
        latent, others = self.encode(sample.rows).parts
        data = Data(latent.values, weights=sample.weights)
        mean, variance = data.mean_and_variance()
        variance[self._warped] += np.average(others.values, axis=0, weights=sample.weights)
        return (data.filled() - mean) / np.sqrt(variance + self.facts["rounding"])

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        return np.zeros(len(statistics), bool)

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        sample = data.sample()
        cells = self._latent_cells(self.outliers.separated(sample.dense())[0])[0]
        own = _of_latent(parameters) | {"weights": parameters["weights"]}
        notes = self.latent.notes(replace(sample, rows=cells), own)
        return notes + self.outliers.notes(self.columns, self.facts["kind_counts"])


def _of_latent(parameters: Parameters) -> Parameters:
    return {name: parameters[_LATENT + name] for name in ("means", "covariances")}


def _of_kinds(parameters: Parameters) -> Parameters:
    return {"probabilities": parameters[_MASSES]}
