"""What Gaussian and Student-t components share: a mean, and a structured covariance."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from mixpipe import kernels
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.features import Features
from mixpipe.core.gaps import Gaps, is_ordinary
from mixpipe.core.options import as_array
from mixpipe.core.random import new_key
from mixpipe.core.types import Array, Numbers, Parameters, Scales
from mixpipe.families.normal.degeneracy import causes, flat_directions, thin_by_chance, unjustified
from mixpipe.families.normal.geometry import (
    Offsets,
    combine_moments,
    first_moments,
    outer,
    pairs_of,
    split_moments,
    variances_of,
    whiten,
)
from mixpipe.families.normal.scale import survey_columns
from mixpipe.families.normal.structures import CODES, STRUCTURES, Structure

MAX_FULL_COLUMNS = 2000
_FEW_COLUMNS = 16  # Beyond, sorting drawn rows by component for BLAS pays.
if TYPE_CHECKING:
    Covariance = str
else:
    Covariance = Literal[(*STRUCTURES, "auto")]


@dataclass
class Elliptical(Family):
    """The statistics are counts, means and covariances about those means, not raw sums, which
    would lose the variance of a tight component that lies far from the others.
    """

    covariance: Covariance = "full"

    support = "finite numbers below 1e150"
    takes_missing = True

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.covariance]

    @property
    def pairs(self) -> Array:
        return pairs_of(len(self.columns), self.structure.diagonal)

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.pairs)

    def supports(self, rows: Array) -> Array:
        return np.abs(rows) < np.float64(1e150)  # Their squares must be finite too.

    def check_rows(self, rows: Array, first_row: int = 0) -> None:
        if not (self.verbatim and is_ordinary(rows)):
            super().check_rows(rows, first_row)

    def survey(self, data: Data) -> Parameters:
        size = len(data.columns)
        if size > MAX_FULL_COLUMNS and self.covariance != "auto" and not self.structure.diagonal:
            raise MixpipeError(
                f"Full covariances of {size:,} columns would need about {80e-9 * size**2:,.1f} GB "
                f"of memory for each component; the limit is {MAX_FULL_COLUMNS:,} columns. "
                "Use family.covariance=diag or spherical."
            )
        return survey_columns(data)

    def variants(self, bayesian: bool) -> dict[str, Family]:
        size, names = len(self.columns), [self.covariance]
        conjugate = [code for code in CODES if STRUCTURES[code].conjugate]
        if self.covariance == "auto":
            if "covariances" in self.fixes:
                raise MixpipeError("family.covariance=auto has nothing to choose: they are fixed.")
            names = conjugate if bayesian else list(CODES)
            if size == 1:
                names = ["E", "V"]
            elif size > min(MAX_FULL_COLUMNS, int(self.facts["n_rows"]) - 1):
                names = [name for name in names if STRUCTURES[name].diagonal]
        elif bayesian and not self.structure.conjugate:
            raise MixpipeError(
                f"family.covariance={self.covariance} has no conjugate prior. "
                f"Use algorithm=em, or one of {', '.join(conjugate)}."
            )
        variants: dict[str, Family] = {}
        for name in names:
            facts = self.facts
            if facts["n_rows"] <= size and not STRUCTURES[name].diagonal:
                # The rows span too few directions; the others get a share of the usual variance.
                facts = facts | {"floor": np.maximum(facts["floor"], 0.1 * facts["variance"])}
            variants[name] = replace(self, covariance=name).rebind(self.columns, facts, {})
        return variants

    def encode(self, rows: Array) -> Features:
        block = Features.dense(rows, self.facts["centre"], self.pairs)
        return block._replace(gaps=Gaps.find(block.values))

    @property
    def verbatim(self) -> bool:
        """Unless a subclass has changed one of these."""
        methods = "encode", "supports", "check_rows"
        return all(getattr(type(self), name) is getattr(Elliptical, name) for name in methods)

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        return first_moments(block, responsibilities, self.facts["variance"])

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        return combine_moments(first, second, scales, len(self.columns))

    def moments(self, statistics: Array) -> tuple[Array, Array, Array]:
        """The K counts, the K x D means, and the scatter per row about those means."""
        return split_moments(statistics, len(self.columns), self.structure.diagonal)

    def _about(self, statistics: Array, means: Array) -> Array:
        """The offsets whose squares the scatter gains when it is taken about other means."""
        return self.moments(statistics)[1] - means

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        structure, (counts, means, spreads) = self.structure, self.moments(statistics)
        if "means" in self.held:
            spreads = spreads + outer(
                self._about(statistics, self.held["means"]), structure.diagonal
            )
        last = previous["covariances"] if previous else None
        covariances = structure.estimate(counts, spreads, self.facts["floor"], last)
        return {"means": means.copy(), "covariances": covariances}

    def normal_rows(
        self, means: Array, covariances: Array, labels: Array, rng: np.random.Generator
    ) -> Array:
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
        offsets = Offsets(
            self.encode(rows), parameters["means"], whiten(parameters["covariances"])[0]
        )
        rows, (row, column, place) = rows.copy(), offsets.block.missing_cells.T
        rows[row, column] = np.vecdot(responsibilities[row], offsets.filled.T[place])
        return rows

    def count_parameters(self, parameters: Parameters) -> dict[str, int]:
        count = self.structure.count_parameters(*parameters["means"].shape)
        return super().count_parameters(parameters) | {"covariances": count}

    def conform(self, key: str, name: str, value: Numbers, shape: tuple[int, ...]) -> Array:
        given = as_array(key, value)
        # One number for each component: means in one column, or variances of round components.
        if given.shape == shape[:1] and (
            shape[1] == 1 or (name != "means" and self.structure.round)
        ):
            given = given.reshape(shape[:1] + (1,) * (len(shape) - 1))
        if name == "means":
            return as_array(key, given, shape)
        covariances = as_covariances(key, given, shape)
        nearest = self.structure.estimate(np.ones(shape[0]), covariances, np.zeros(shape[1]), None)
        scales = outer(np.sqrt(variances_of(covariances)), self.structure.diagonal)
        if (np.abs(nearest - covariances) > 1e-3 * scales).any():
            raise MixpipeError(f"{key} lacks the structure of family.covariance={self.covariance}.")
        return covariances

    def uniform(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        means, variances = parameters["means"], variances_of(parameters["covariances"])
        return parameters | {"means": means + np.sqrt(variances) * rng.uniform(-1, 1, means.shape)}

    def units(self, variables: Parameters) -> dict[str, Array | float]:
        scales = np.sqrt(variances_of(variables["covariances"]))
        own = {"means": scales, "covariances": outer(scales, self.structure.diagonal)}
        return super().units({name: variables[name] for name in variables.keys() - own}) | own

    @property
    def rows_needed(self) -> int:
        return 1 if "covariances" in self.held else self.structure.rows_needed(len(self.columns))

    @property
    def coupled(self) -> bool:
        return "E" in self.structure

    def derived(self, parameters: Parameters) -> Parameters:
        covariances = parameters["covariances"]
        if self.structure.diagonal:
            return {"precisions": 1 / covariances}
        whiteners = whiten(covariances.reshape(-1, *covariances.shape[-2:]))[0]
        return {"precisions": (whiteners @ whiteners.mT).reshape(covariances.shape)}

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        if "covariances" in self.held:
            return super().collapsed(parameters, statistics)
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
        thin = (flat > 0) | thin_by_chance(parameters["covariances"], counts, structure)
        return (
            unjustified(thin, self._as_gaussians(parameters), counts, self.facts["step"])
            if thin.any()
            else thin
        )

    def _as_gaussians(self, parameters: Parameters) -> Parameters:
        """The Gaussians that reach as far as these components do."""
        return parameters

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        return causes(data, self.facts, self.structure, parameters)


def as_covariances(key: str, given: Array, shape: tuple[int, ...]) -> Array:
    """K x D variances or K x D x D matrices; for matrices, a lone number means that times I."""
    if len(shape) == 3 and given.ndim == 0:
        given = given * np.eye(shape[1])
    covariances = as_array(key, given, shape)
    if len(shape) == 2 and covariances.min() <= 0:
        raise MixpipeError(f"{key} must be positive.")
    if len(shape) == 3 and not (
        np.abs(covariances - covariances.mT).max() <= 1e-6 * np.abs(covariances).max()
        and np.isfinite(whiten(covariances)[1]).all()
    ):
        raise MixpipeError(f"{key} must be symmetric and positive definite.")
    return covariances
