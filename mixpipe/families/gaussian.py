"""Gaussian components (PRML 9.2)."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from mixpipe import kernels
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.options import as_array
from mixpipe.core.registry import register
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Numbers, Parameters, Positive
from mixpipe.families.normal.degeneracy import causes, chance_alignments, flat_directions
from mixpipe.families.normal.geometry import (
    gaussian_scorer,
    outer,
    split_moments,
    variances_of,
    whiten,
)
from mixpipe.families.normal.scale import cluster_covariance, survey_columns
from mixpipe.families.normal.structures import CODES, STRUCTURES, Structure
from mixpipe.families.normal.wishart import NormalWishart

MAX_FULL_COLUMNS = 2000
if TYPE_CHECKING:
    Covariance = str
else:
    Covariance = Literal[(*STRUCTURES, "auto")]


@register("family", "gaussian")
@dataclass
class Gaussian(Family):
    """Real columns, with a mean and a covariance for each component.

    Its statistics are counts, means and covariances about those means, not raw sums, which
    would lose the variance of a tight component that lies far from the others.
    """

    covariance: Covariance = "full"
    beta0: Positive | None = None
    m0: Numbers = None
    w0: Numbers = None
    nu0: Positive | None = None
    """The Normal-Wishart prior of the Bayesian algorithms; what is unset follows the data."""

    support = "finite numbers below 1e150"

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.covariance]

    @property
    def pairs(self) -> Array:
        return _pairs(len(self.columns), self.structure.diagonal)

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.pairs)

    def supports(self, rows: Array) -> Array:
        return np.abs(rows) < np.float64(1e150)  # Their squares must be finite too.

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
            if "covariances" in (self.fixed or ()):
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
            variants[name] = replace(self, covariance=name).rebind(self.columns, facts)
        return variants

    def encode(self, rows: Array) -> Features:
        return Features.dense(rows, self.facts["centre"], self.pairs)

    def scorer(self, parameters: Parameters) -> Scorer:
        whiteners, log_scales = whiten(parameters["covariances"])
        centre = self.facts["centre"]
        return gaussian_scorer(parameters["means"], whiteners, log_scales, centre, self.pairs)

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        counts = np.maximum(responsibilities.sum(axis=1, keepdims=True), 1e-300)
        origins = block.centre + responsibilities @ (block.values - block.centre) / counts
        sums = kernels.centred_sums(block.values, origins, block.pairs, responsibilities)
        return kernels.moments(sums, origins, block.pairs)

    def combine(self, first: Array, second: Array, scales: tuple[float, float] = (1, 1)) -> Array:
        size, diagonal = len(self.columns), self.structure.diagonal
        counts = scales[0] * first[:, :1] + scales[1] * second[:, :1]
        share = scales[1] * second[:, :1] / np.maximum(counts, 1e-300)
        pooled = (1 - share) * first + share * second
        between = outer((second - first)[:, 1 : 1 + size], diagonal).reshape(len(pooled), -1)
        pooled[:, :1] = counts
        pooled[:, 1 + size :] += share * (1 - share) * between
        return pooled

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        structure = self.structure
        counts, means, spreads = split_moments(statistics, len(self.columns), structure.diagonal)
        if "means" in self.held:
            spreads = spreads + outer(means - self.held["means"], structure.diagonal)
        last = previous["covariances"] if previous else None
        covariances = structure.estimate(counts, spreads, self.facts["floor"], last)
        return {"means": means.copy(), "covariances": covariances}

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        means, covariances = parameters["means"], parameters["covariances"]
        rows = rng.standard_normal((len(labels), means.shape[1]))
        if self.structure.diagonal:
            return means[labels] + rows * np.sqrt(covariances)[labels]
        for k, factor in enumerate(np.linalg.cholesky(covariances)):
            members = np.flatnonzero(labels == k)
            rows[members] = means[k] + rows[members] @ factor.T
        return rows

    def count_parameters(self, parameters: Parameters) -> dict[str, int]:
        means = parameters["means"]
        return {"means": means.size, "covariances": self.structure.count_parameters(*means.shape)}

    def conform(self, key: str, name: str, value: Numbers, shape: tuple[int, ...]) -> Array:
        given = as_array(key, value)
        # One number for each component: means in one column, or variances of round components.
        if given.shape == shape[:1] and (
            shape[1] == 1 or (name != "means" and self.structure.round)
        ):
            given = given.reshape(shape[:1] + (1,) * (len(shape) - 1))
        if name == "means":
            return as_array(key, given, shape)
        covariances = _covariances(key, given, shape)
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

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        if "covariances" in self.held:
            return super().collapsed(parameters, statistics)
        structure, floor = self.structure, self.facts["floor"]
        counts, means, spreads = split_moments(statistics, len(floor), structure.diagonal)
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
        return (flat > 0) | chance_alignments(parameters, counts, structure)

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        average = np.average(parameters["covariances"], axis=0, weights=parameters["weights"])
        return causes(data, self.facts, self.structure, average)

    def prior(self, sample: Data) -> Prior:
        size, structure = len(self.columns), self.structure
        order = 1 if structure.diagonal else size
        nu0 = self.nu0 or order + 2
        if nu0 <= order - 1:
            raise MixpipeError(f"family.nu0={nu0:g} must exceed {order - 1} with {size} columns.")
        mean, variance = sample.mean_and_variance()
        m0 = mean if self.m0 is None else as_array("family.m0", self.m0, (size,))

        if self.w0 is None:  # The prior's mean covariance is that of the data's clusters.
            within = cluster_covariance(sample, self.facts["floor"], structure.diagonal)
            scatter0 = within * max(1, nu0 - order - 1)
        else:
            w0 = _covariances("family.w0", as_array("family.w0", self.w0), (1, size, size))[0]
            scatter0 = 1 / np.diag(w0) if structure.diagonal else np.linalg.inv(w0)
        if structure.round:
            scatter0 = np.full(size, scatter0.mean())

        # By default the means may lie anywhere within ten times the data's reach from m0.
        typical = (scatter0 if structure.diagonal else np.diag(scatter0)) / max(1, nu0 - order - 1)
        beta0 = self.beta0 or 0.01 / max(1, ((variance + (mean - m0) ** 2) / typical).max())
        centre = self.facts["centre"]
        return NormalWishart(structure, m0, beta0, scatter0, nu0, self.held, centre, self.pairs)


@cache
def _pairs(size: int, diagonal: bool) -> Array:
    """The columns whose products are features."""
    indices = np.diag_indices(size) if diagonal else np.triu_indices(size)
    return np.column_stack(indices).astype(np.int64)


def _covariances(key: str, given: Array, shape: tuple[int, ...]) -> Array:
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
