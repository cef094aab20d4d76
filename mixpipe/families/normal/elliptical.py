"""What Gaussian and Student-t components share: a mean, and a structured covariance."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from mixpipe import kernels
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound, bound_to
from mixpipe.core.features import Features
from mixpipe.core.missing import MissingCells
from mixpipe.core.parameters import Parameter, Role, outer, variances_of
from mixpipe.core.random import new_key
from mixpipe.core.scorer import Scorer
from mixpipe.core.shrinkage import Shrinking
from mixpipe.core.types import Array, Count, Parameters, Scales
from mixpipe.families.normal.degeneracy import (
    causes,
    flat_directions,
    redundancies,
    thin_by_chance,
    unjustified,
)
from mixpipe.families.normal.factors import Analysers
from mixpipe.families.normal.geometry import (
    Geometry,
    WhitenedGeometry,
    combine_moments,
    first_moments,
    pairs_of,
    split_moments,
    whiten,
)
from mixpipe.families.normal.phrases import column_phrases, shrinkage_phrase
from mixpipe.families.normal.recording import grids, survey_recording
from mixpipe.families.normal.scale import survey_columns
from mixpipe.families.normal.shrinkage import Shrinkage, cost_of_means, precisions_of
from mixpipe.families.normal.structures import CODES, STRUCTURES, Structure, Structured

MAX_FULL_COLUMNS = 2000
_FEW_COLUMNS = 16  # Beyond, sorting drawn rows by component for BLAS pays.
_STAND_INS = {"auto": "full", "factor": "diag"}
if TYPE_CHECKING:
    Covariance = str
else:
    Covariance = Literal[(*STRUCTURES, "factor", "auto")]


@dataclass
class Elliptical(Shrinking, Family):
    """The statistics are counts, means and covariances about those means, not raw sums, which
    would lose the variance of a tight component that lies far from the others.
    """

    covariance: Covariance = "full"
    n_factors: Count | None = field(default=None, kw_only=True)
    """For `covariance=factor`. If unset, the criterion chooses among a few."""

    takes_missing = True
    _roles: ClassVar[tuple[Role, Role]] = "mean", "variance"

    @property
    def structure(self) -> Structure:
        """For factor analysers, that of their noise."""
        return STRUCTURES[_STAND_INS.get(self.covariance, self.covariance)]

    @property
    def _analysers(self) -> Analysers | None:
        return Analysers(self, self.n_factors) if self.covariance == "factor" else None

    @property
    def pairs(self) -> Array:
        return pairs_of(len(self.columns), self.structure.diagonal)

    @property
    def parameters(self) -> dict[str, Parameter]:
        if self._analysers:
            return self._analysers.parameters(*self._roles)
        axes = ("columns",) * (1 if self.structure.diagonal else 2)
        shared: Any = "E" in self.structure and "partly"
        return {
            "means": Parameter(role=self._roles[0]),
            "covariances": Parameter(
                Structured(self.covariance), axes, role=self._roles[1], shared=shared
            ),
        }

    def survey(self, data: Data) -> Parameters:
        size = len(data.columns)
        if size > MAX_FULL_COLUMNS and self.covariance != "auto" and not self.structure.diagonal:
            raise MixpipeError(
                f"Full covariances of {size:,} columns would need about {80e-9 * size**2:,.1f} GB "
                f"of memory for each component; the limit is {MAX_FULL_COLUMNS:,} columns. "
                "Use family.covariance=factor, diag or spherical."
            )
        facts = survey_columns(data)
        return survey_recording(data, facts) if self.shrinkage else facts | grids(data, facts)

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        if self._analysers:
            return self._analysers.variants(data, bayesian)
        if self.n_factors:
            raise MixpipeError("family.n_factors needs family.covariance=factor.")
        size, names, surveyed = len(data.columns), [self.covariance], bound_to(self, data).facts
        conjugate = [code for code in CODES if STRUCTURES[code].conjugate]
        if self.covariance == "auto":
            if "covariances" in (self.fixed or {}):
                raise MixpipeError("family.covariance=auto has nothing to choose: they are fixed.")
            names = conjugate if bayesian else list(CODES)
            if size == 1:
                names = ["E", "V"]
            elif size > min(MAX_FULL_COLUMNS, int(surveyed["n_rows"]) - 1):
                names = [name for name in names if STRUCTURES[name].diagonal]
        elif bayesian and not self.structure.conjugate:
            raise MixpipeError(
                f"family.covariance={self.covariance} has no conjugate prior. "
                f"Use algorithm=em, or one of {', '.join(conjugate)}."
            )
        variants: dict[str, Family] = {}
        for name in names:
            facts = surveyed
            if facts["n_rows"] <= size and not (STRUCTURES[name].diagonal or self.shrinkage):
                # The rows span too few directions; the others get a share of the usual variance.
                facts = facts | {"floor": np.maximum(facts["floor"], 0.1 * facts["variance"])}
            variants[name] = bound(self, data.columns, facts, {}, covariance=name)
        return variants

    def encode(self, rows: Array) -> Features:
        block = Features.dense(rows, self.facts["centre"], self.pairs)
        return block._replace(missing=MissingCells.find(block.values))

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        moments = first_moments(block, responsibilities, self.facts["variance"])
        if self._analysers:
            return self._analysers.statistics(block, responsibilities, moments)
        return moments

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        if self._analysers:
            return self._analysers.combine(first, second, scales)
        return combine_moments(first, second, scales, len(self.columns))

    def moments(self, statistics: Array) -> tuple[Array, Array, Array]:
        """The K counts, the K x D means, and the scatter per row about those means."""
        return split_moments(statistics, len(self.columns), self.structure.diagonal)

    def _about(self, statistics: Array, means: Array) -> Array:
        """The offsets whose squares the scatter gains when it is taken about other means."""
        return self.moments(statistics)[1] - means

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        if self._analysers:
            return self._analysers.estimate(
                statistics, self._shrinkage, self.facts.get("rounding", 0.0)
            )
        structure, (counts, means, spreads) = self.structure, self.moments(statistics)
        if "means" in self.held:
            spreads = spreads + outer(
                self._about(statistics, self.held["means"]), structure.diagonal
            )
        last = previous["covariances"] if previous else None
        if self._shrinkage:
            rounding = self.facts["rounding"]
            spreads = spreads + (rounding if structure.diagonal else np.diag(rounding))
        covariances = (self._shrinkage or structure).estimate(
            counts, spreads, self.facts["floor"], last
        )
        return {"means": means.copy(), "covariances": covariances}

    def scorer(self, parameters: Parameters) -> Scorer:
        return self.scorer_at(self.geometry(parameters), parameters)

    @abstractmethod
    def scorer_at(self, geometry: Geometry, parameters: Parameters) -> Scorer: ...

    @property
    def _shrinkage(self) -> Shrinkage | None:
        if not self.shrinkage:
            return None
        return Shrinkage(self.structure, self.shrinkage, float(self.facts["total_weight"]))

    def penalised(self, parameters: Parameters) -> tuple[Scorer, float]:
        geometry, penalty = self.penalised_geometry(parameters)
        return self.scorer_at(geometry, parameters), penalty

    def penalised_geometry(self, parameters: Parameters) -> tuple[Geometry, float]:
        """A cell's log-density is averaged over all that would round to it. That is below the
        log-probability of the cell, less a constant, so ties cannot make it unbounded.
        """
        geometry, shrinkage = self.geometry(parameters), self._shrinkage
        assert shrinkage
        if self._analysers:
            penalty = self._analysers.target(shrinkage, geometry)[2]
        else:
            assert isinstance(geometry, WhitenedGeometry)
            precisions = precisions_of(geometry.whiteners, self.structure.diagonal)
            penalty = shrinkage.targets(precisions, geometry.log_scales).penalty
        blur = geometry.inverse_diagonals @ self.facts["rounding"]
        geometry.log_scales = geometry.log_scales - blur / 2
        return geometry, penalty

    def occam_cost(self, parameters: Parameters, counts: Array) -> float:
        cost = (1 if self.structure.round else len(self.columns)) * np.log1p(counts.sum()) / 2
        if not self._analysers:
            return cost + cost_of_means(counts, parameters["means"], parameters["covariances"])
        # Loadings, like means, are the more sharply known the less noise they leave.
        noise, whole = parameters["noise_variances"], self._analysers.as_diagonal(parameters)
        cost += parameters["loadings"].shape[2] * np.log(whole["covariances"] / noise).sum() / 2
        return cost + cost_of_means(counts, parameters["means"], noise)

    def describe_columns(self) -> list[str]:
        return column_phrases(self.facts)

    def describe_shrinkage(self, parameters: Parameters) -> str:
        assert self._shrinkage
        return shrinkage_phrase(self._shrinkage, self.geometry(parameters), self._analysers)

    def geometry(self, parameters: Parameters) -> Geometry:
        if self._analysers:
            return self._analysers.geometry(parameters)
        return WhitenedGeometry(parameters["means"], *whiten(parameters["covariances"]), self.pairs)

    def normal_rows(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        if self._analysers:
            return self._analysers.normal_rows(parameters, labels, rng)
        means, covariances = parameters["means"], parameters["covariances"]
        if self.structure.diagonal:
            return kernels.draw_normals(
                means, np.sqrt(covariances)[:, :, None], labels, new_key(rng)
            )
        roots = np.linalg.cholesky(covariances)
        if means.shape[1] <= _FEW_COLUMNS:
            return kernels.draw_normals(means, roots, labels, new_key(rng))
        rows = kernels.draw_normals(0 * means, np.ones((*means.shape, 1)), labels, new_key(rng))
        for k in np.unique(labels):
            members = np.flatnonzero(labels == k)
            rows[members] = rows[members] @ roots[k].T + means[k]
        return rows

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        return self.geometry(parameters).offsets(self.encode(rows)).imputed(responsibilities)

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        """The regression of the kept columns on those given (PRML 2.81 and 2.82)."""
        if self._analysers:
            return self._analysers.conditional(parameters, row, kept)
        family, narrowed = super().conditional(parameters, row, kept)
        given, covariances = np.flatnonzero(row == row), parameters["covariances"]
        if len(given) and not self.structure.diagonal:
            between = covariances[:, given][:, :, kept]
            slopes = np.linalg.solve(covariances[:, given][:, :, given], between)
            offsets = row[given] - parameters["means"][:, given]
            narrowed["means"] = narrowed["means"] + (offsets[:, None] @ slopes)[:, 0]
            residual = narrowed["covariances"] - between.mT @ slopes
            narrowed["covariances"] = (residual + residual.mT) / 2
        # Only what is shared whole, or not at all, stays so in fewer columns.
        loose = "diag" if self.structure.diagonal else "full"
        name = self.covariance if self.structure.conjugate else loose
        return bound(family, family.columns, family.facts, {}, covariance=name), narrowed

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        if self.shrinkage:
            return np.zeros(len(statistics), bool)
        if self.held.keys() & {"covariances", "noise_variances"}:
            return super().collapsed(parameters, statistics)
        counts = statistics[:, 0]
        if self._analysers:
            thin = self._analysers.thin(parameters, counts)
            parameters = self._analysers.as_diagonal(parameters)
        else:
            thin = self._thin(parameters, statistics)
        grid = self.facts.get("grid", 0.0)
        # Narrower than the rounding, a component holds a single value of that column.
        thin |= (variances_of(parameters["covariances"]) < grid**2 / 12).any(axis=1)
        if not thin.any():
            return thin
        steps = np.maximum(self.facts["step"], grid)
        return unjustified(thin, self._as_gaussians(parameters), counts, steps)

    def _thin(self, parameters: Parameters, statistics: Array) -> Array:
        structure, floor = self.structure, self.facts["floor"]
        counts, means, spreads = self.moments(statistics)
        if structure.round:
            floor = np.full(len(floor), floor.min())
        # A shared volume would hide that a component's own shape is flat.
        flat = flat_directions(
            spreads if structure.shape == "V" else parameters["covariances"], floor
        )
        if flat.any() and not structure.round:  # Directions that the data lacks are no collapse.
            between = outer(means - np.average(means, axis=0, weights=counts), structure.diagonal)
            flat -= flat_directions(
                np.average(spreads + between, axis=0, weights=counts)[None], floor
            )
        return (flat > 0) | thin_by_chance(parameters["covariances"], counts, structure)

    def _as_gaussians(self, parameters: Parameters) -> Parameters:
        """The Gaussians that reach as far as these components do."""
        return parameters

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        if self.shrinkage:
            own = self._analysers.as_diagonal(parameters) if self._analysers else parameters
            return redundancies(data, self.facts, own)
        if self._analysers:
            return self._analysers.notes(data, parameters)
        return causes(data, self.facts, self.structure, parameters)
