"""Counts, independent within a component."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from mixpipe.core.data import Data
from mixpipe.core.exponential import ConjugateFamily
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Parameters, Positive

_FLOOR = 1e-10  # A count in a column of zeros still gets a finite score.
_LOG_FACTORIALS = gammaln(np.arange(4096) + 1)  # Twenty times as fast as computing them.


@register("family", "poisson")
@dataclass
class Poisson(ConjugateFamily):
    """Counts, with a rate for each component and column."""

    a0: Positive = 0.5
    b0: Positive | None = None
    """The Gamma(a0, b0) prior of the Bayesian algorithms; by default its mean is the column's."""

    support = "whole numbers from 0 to 2^53"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"rates": Parameter("positive", role="mean")}

    def supports(self, rows: Array) -> Array:
        return (rows >= 0) & (rows <= np.float64(2**53)) & (rows == np.floor(rows))

    def log_base(self, rows: Array) -> Array:
        if rows.max(initial=0) < len(_LOG_FACTORIALS):
            return -_LOG_FACTORIALS.take(rows.astype(np.intp), mode="clip")
        return -gammaln(rows + 1)

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        rates = np.maximum(parameters["rates"], _FLOOR)
        return -rates, np.log(rates)

    def from_averages(self, averages: Array) -> Parameters:
        return {"rates": np.maximum(averages, _FLOOR)}

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(parameters["rates"].take(labels, axis=0)).astype(float)

    def component_moments(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["rates"], parameters["rates"]

    def imaginary_rows(self, sample: Data) -> tuple[Array, Array]:
        means = np.maximum(sample.mean_and_variance()[0], 1 / max(1, sample.total_weight))
        return np.full(len(means), self.b0 or self.a0 / means), np.full(len(means), self.a0)

    def log_normaliser(self, counts: Array, sums: Array) -> Array:
        return gammaln(sums) - sums * np.log(counts)

    def expected_coefficients(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        return -sums / counts, digamma(sums) - np.log(counts)

    def draw_parameters(self, counts: Array, sums: Array, rng: np.random.Generator) -> Parameters:
        return self.from_averages(rng.standard_gamma(sums) / counts)
