"""Counts, independent within a component."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.exponential import ConjugateFamily
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.sparse import is_sparse
from mixpipe.core.types import Array, Parameters, Positive
from mixpipe.families.counts import FLOOR, Counts, hellinger_coordinates


@register("family", "poisson")
@dataclass
class Poisson(Counts, ConjugateFamily):
    """Counts, with a rate for each component and column."""

    a0: Positive = 0.5
    b0: Positive | None = None
    """The Gamma(a0, b0) prior of the Bayesian algorithms; by default its mean is the column's."""

    takes_sparse = True

    @property
    def plain_parameters(self) -> dict[str, Parameter]:
        return {"rates": Parameter("positive", role="mean")}

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        if bayesian and self.zero_inflated:
            raise MixpipeError("A zero-inflated Poisson has no conjugate prior. Use algorithm=em.")
        return super().variants(data, bayesian)

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        rates = np.maximum(parameters["rates"], FLOOR)
        return -rates, np.log(rates)

    def from_averages(self, averages: Array) -> Parameters:
        return {"rates": np.maximum(averages, FLOOR)}

    def plain_moments(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["rates"], parameters["rates"]

    def plain_sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> Array:
        return rng.poisson(parameters["rates"].take(labels, axis=0))

    def coordinates(self, sample: Data) -> Array:
        if is_sparse(sample.rows):
            return hellinger_coordinates(sample.rows)
        return super().coordinates(sample)

    def imaginary_rows(self, sample: Data) -> tuple[Array, Array]:
        means = np.maximum(sample.mean_and_variance()[0], 1 / max(1, sample.total_weight))
        return np.full(len(means), self.b0 or self.a0 / means), np.full(len(means), self.a0)

    def log_normaliser(self, counts: Array, sums: Array) -> Array:
        return gammaln(sums) - sums * np.log(counts)

    def expected_coefficients(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        return -sums / counts, digamma(sums) - np.log(counts)

    def draw_parameters(self, counts: Array, sums: Array, rng: np.random.Generator) -> Parameters:
        return self.from_averages(rng.standard_gamma(sums) / counts)
