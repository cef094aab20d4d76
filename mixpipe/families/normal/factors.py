"""Mixtures of factor analysers (Ghahramani and Hinton 1996; PRML 12.2.4), Gaussian or t: each
covariance is loadings loadings' + diag(noise_variances)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixpipe import kernels
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, counted, listed
from mixpipe.core.family import Family, bound, bound_to
from mixpipe.core.features import Features
from mixpipe.core.options import as_array
from mixpipe.core.parameters import CONSTRAINTS, Constraint, Covariance, Parameter, Role, Shape
from mixpipe.core.random import new_key
from mixpipe.core.types import Array, Numbers, Parameters, Scales
from mixpipe.families.normal.degeneracy import causes, thin_by_chance
from mixpipe.families.normal.geometry import Geometry
from mixpipe.families.normal.shrinkage import Shrinkage
from mixpipe.families.normal.sketch import (
    Sketch,
    combine_sketches,
    communalities,
    first_sketch,
    improved,
    whitened_axes,
)
from mixpipe.families.normal.structures import STRUCTURES
from mixpipe.families.normal.woodbury import LowRankGeometry

_TRIED = 1, 2, 3, 5, 8


@dataclass
class Loadings(Constraint):
    """K x D x Q, of which only the product with its own transpose matters."""

    n_factors: int | None

    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        given = as_array(key, value)
        if given.ndim < 2:
            raise MixpipeError(f"{key} must be columns x factors, for all components or for each.")
        if given.shape[-1] != shape[-1] or not self.n_factors:
            found = given.shape[-1]
            raise MixpipeError(f"{key} has {counted(found, 'factor')}: set n_factors={found}.")
        return super().conform(key, given, shape)

    def count(self, shape: Shape) -> int:
        n_components, size, n_factors = shape
        return n_components * min(_free(size, n_factors), size * (size - 1) // 2)

    def rows_needed(self, n_columns: int) -> int:
        return (self.n_factors or 1) + 2


def _free(size: int, n_factors: int) -> int:
    """The loadings that are left once a rotation is chosen."""
    return size * n_factors - n_factors * (n_factors - 1) // 2


class NoiseVariances(Covariance):
    def bound(self, extrapolated: Array, following: Array, previous: Array, tiny: float) -> Array:
        return CONSTRAINTS["positive"].bound(extrapolated, following, previous, tiny)

    def rows_needed(self, n_columns: int) -> int:
        return 2

    def derived(self, values: Array) -> Parameters:
        return {}


@dataclass
class Analysers:
    """What an elliptical family leaves to this where its `covariance` is `factor`."""

    family: Family
    n_factors: int | None

    @property
    def _rank(self) -> int:
        return self.n_factors or 1

    @property
    def _floor(self) -> Array:
        return self.family.facts["floor"]

    def parameters(self, centre: Role, spread: Role) -> dict[str, Parameter]:
        return {
            "means": Parameter(role=centre),
            "loadings": Parameter(
                Loadings(self.n_factors), ("columns", self._rank), role="loadings"
            ),
            "noise_variances": Parameter(NoiseVariances(), role=spread),
        }

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        size, fixed = len(data.columns), (self.family.fixed or {}).get("loadings")
        if bayesian:
            raise MixpipeError("family.covariance=factor has no conjugate prior. Use algorithm=em.")
        if self.n_factors:
            counts = [self.n_factors]
        elif fixed is not None:
            counts = [np.atleast_1d(as_array("family.fixed.loadings", fixed)).shape[-1]]
        else:  # With more than Ledermann's bound, the loadings would outnumber the correlations.
            counts = [
                count
                for count in _TRIED
                if count < min(size, data.n_counted - 1)
                and _free(size, count) <= size * (size - 1) // 2
            ] or [1]
        if counts[-1] > size:
            raise MixpipeError(
                f"family.n_factors={counts[-1]} is more than the {counted(size, 'column')}."
            )
        facts = bound_to(self.family, data).facts
        return {
            f"factor({count})": bound(self.family, data.columns, facts, {}, n_factors=count)
            for count in counts
        }

    def geometry(self, parameters: Parameters) -> LowRankGeometry:
        return LowRankGeometry(
            parameters["means"], parameters["loadings"], parameters["noise_variances"]
        )

    def statistics(self, block: Features, responsibilities: Array, moments: Array) -> Array:
        """`moments` are the statistics of a diagonal Gaussian."""
        return first_sketch(block, responsibilities, moments, self._floor, self._rank)

    def combine(self, first: Array, second: Array, scales: Scales) -> Array:
        return combine_sketches(first, second, scales, self._floor, self._rank)

    def estimate(
        self, statistics: Array, shrinkage: Shrinkage | None, rounding: Array | float
    ) -> Parameters:
        sketch, held = Sketch.of_lines(statistics, len(self._floor), self._rank), self.family.held
        # A t's scatter is weighted by E[u], but divided by the plain count.
        scales = sketch.counts[:, None] / statistics[:, :1].clip(1e-300)
        sketch = sketch.about(held.get("means", sketch.means), scales)
        if shrinkage:
            at = LowRankGeometry(sketch.means, sketch.anchor.loadings, sketch.anchor.noise)
            variances, n_rows, _ = self.target(shrinkage, at)
            shares = statistics[:, :1] / (statistics[:, :1] + n_rows)
            sketch = sketch.blended(shares, shares * rounding + (1 - shares) * variances)
        loadings, noise = improved(sketch, self._floor, held)
        return {"means": sketch.means.copy(), "loadings": loadings, "noise_variances": noise}

    def target(self, shrinkage: Shrinkage, geometry: Geometry) -> tuple[Array, float, float]:
        """Factors of their own are all that the components have beyond shared variances."""
        count, size = geometry.means.shape
        n_free = count * (size + _free(size, self._rank)) - size
        return shrinkage.toward_variances(geometry, n_free, self._rank + 3)

    def normal_rows(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        deviations = np.sqrt(parameters["noise_variances"])[:, :, None]
        rows = kernels.draw_normals(parameters["means"], deviations, labels, new_key(rng))
        factors = rng.standard_normal((len(labels), parameters["loadings"].shape[2]))
        for k in np.unique(labels):
            members = np.flatnonzero(labels == k)
            rows[members] += factors[members] @ parameters["loadings"][k].T
        return rows

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        """The given cells move and narrow the factors, and leave the noise as it is."""
        family, narrowed = Family.conditional(self.family, parameters, row, kept)
        if (row == row).any():
            geometry = self.geometry(parameters)
            offsets = geometry.offsets(self.family.encode(row[None]))
            loadings = (geometry.white * geometry.deviations[:, :, None])[:, kept]
            factors = np.array([offsets.posterior(k)[1] for k in range(len(loadings))])
            narrowed["means"] = narrowed["means"] + np.vecdot(loadings, factors)
            narrowed["loadings"] = loadings @ offsets.roots[:, 0]
        if len(kept) < self._rank:  # As many factors as columns give the same covariance.
            narrowed["loadings"] = np.linalg.qr(narrowed["loadings"].mT).R.mT
        n_factors = narrowed["loadings"].shape[2]
        return bound(family, family.columns, family.facts, {}, n_factors=n_factors), narrowed

    def as_diagonal(self, parameters: Parameters) -> Parameters:
        """With each column's whole variance as `covariances`."""
        variances = parameters["noise_variances"] + communalities(parameters["loadings"])
        return parameters | {"covariances": variances}

    def thin(self, parameters: Parameters, counts: Array) -> Array:
        """The components that are flat in a direction in which the data is not, or nearly so
        for want of rows.
        """
        loadings, noise = parameters["loadings"], parameters["noise_variances"]
        each = zip(loadings, noise, self._limits(loadings), strict=True)
        flat = np.array([_flatness(*own).sum().round() for own in each])
        if flat.any():
            flat -= self._flatness_of_all(parameters, counts).sum().round()
        spare = np.maximum(counts - self._rank, 1e-9)  # Each factor uses up a row.
        return (flat > 0) | thin_by_chance(noise, spare, STRUCTURES["diag"])

    def _limits(self, loadings: Array) -> Array:
        """K x D: the variances that count as being at the floor."""
        return 1.001 * np.maximum(self._floor, 1e-11 * communalities(loadings))

    def _flatness_of_all(self, parameters: Parameters, counts: Array) -> Array:
        """That of the whole mixture's covariance."""
        shares, means, loadings = counts / counts.sum(), parameters["means"], parameters["loadings"]
        roots = np.dstack([loadings, means - shares @ means]) * np.sqrt(shares)[:, None, None]
        noise = shares @ parameters["noise_variances"]
        return _flatness(np.hstack([*roots]), noise, shares @ self._limits(loadings))

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        facts = self.family.facts
        notes = causes(data, facts, STRUCTURES["diag"], self.as_diagonal(parameters))
        flat = self._flatness_of_all(parameters, parameters["weights"]) > 0.01
        if (flat := flat & (facts["n_values"] > 1)).sum() > 1:
            notes.append(
                f"The factors explain columns {listed(np.array(data.columns)[flat])} exactly "
                "(collinear columns, or too few rows), which inflates the likelihood."
            )
        return notes


def _flatness(loadings: Array, noise: Array, limits: Array) -> Array:
    """Each column's share in the directions whose variance is at the floor; they add up to the
    number of those. A Heywood case has none, since the factors give the column its spread.
    """
    shares = (floored := noise <= limits).astype(float)
    if floored.any():
        axes, strengths, _ = whitened_axes(loadings[None, floored], limits[None, floored])
        shares[floored] -= axes[0] ** 2 @ (strengths[0] > 1)
    return shares
