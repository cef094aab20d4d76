"""Positive amounts whose logarithms are Gaussian, independent within a component."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, digamma, gammaln

from mixpipe.core.data import Data
from mixpipe.core.exponential import ConjugateFamily
from mixpipe.core.family import Prior
from mixpipe.core.linear_prior import LinearPrior
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.roots import root
from mixpipe.core.types import Array, Parameters, Positive
from mixpipe.families.amounts import LEAST_VARIATION, Amounts
from mixpipe.families.normal.scale import cluster_covariance, survey_columns
from mixpipe.families.zero_inflation import ZEROS


@register("family", "lognormal")
@dataclass
class LogNormal(Amounts, ConjugateFamily):
    """Skewed positive amounts, with the mean and variance of each column's logarithm."""

    beta0: Positive = 0.01
    """How many rows the Bayesian algorithms' prior on a log mean is worth."""

    @property
    def plain_parameters(self) -> dict[str, Parameter]:
        return {"log_means": Parameter(), "log_variances": Parameter("positive")}

    def features(self, rows: Array) -> Array:
        logs = np.log(rows / self.facts["unit"])
        return np.hstack([logs, logs**2])

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        precisions = 1 / parameters["log_variances"]
        centres = parameters["log_means"] - np.log(self.facts["unit"])
        return _coefficients(centres, precisions, np.log(precisions))

    def from_averages(self, averages: Array) -> Parameters:
        (logs, squares), origin = np.split(averages, 2, axis=1), np.log(self.facts["unit"])
        centres = self.held["log_means"] - origin + 0 * logs if "log_means" in self.held else logs
        scatter, least = (squares - logs**2).clip(0), np.log(self.facts["resolution"]) - origin
        narrow = np.log(scatter + 1e-300) / 2 < least - logs
        if narrow.any() and not self.held.keys() & self.plain_parameters:

            def descent(shift: Array) -> Array:  # Along the bound, where median x sd = resolution.
                return scatter + shift**2 + shift - np.exp(2 * (least - logs - shift))

            centres = logs + root(descent, 0 * logs, 0, np.where(narrow, np.inf, 0))
        floor = np.maximum(np.exp(least - centres), LEAST_VARIATION) ** 2
        variances = np.maximum(scatter + (centres - logs) ** 2, floor)
        return {"log_means": centres + origin, "log_variances": variances}

    def centre_and_variation(self, parameters: Parameters) -> tuple[Array, Array]:
        return np.exp(parameters["log_means"]), np.sqrt(parameters["log_variances"])

    def plain_moments(self, parameters: Parameters) -> tuple[Array, Array]:
        means = np.exp(parameters["log_means"] + parameters["log_variances"] / 2)
        return means, means**2 * np.expm1(parameters["log_variances"])

    def plain_sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> Array:
        spreads = np.sqrt(parameters["log_variances"])
        return rng.lognormal(parameters["log_means"][labels], spreads[labels])

    # A normal-gamma prior: see `_normal_gamma`.

    def imaginary_rows(self, sample: Data) -> tuple[float, Array]:
        logs = self.logarithms(sample)
        centres = logs.mean_and_variance()[0]
        within = cluster_covariance(logs, survey_columns(logs), diagonal=True)
        return self.beta0, np.hstack([self.beta0 * centres, self.beta0 * centres**2 + 2 * within])

    def log_normaliser(self, counts: Array, sums: Array) -> Array:
        _, shapes, rates = _normal_gamma(counts, sums)
        return gammaln(shapes) - shapes * np.log(rates) - (np.log(counts) + counts * _LOG_TAU) / 2

    def expected_coefficients(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        centres, shapes, rates = _normal_gamma(counts, sums)
        offsets, slopes = _coefficients(centres, shapes / rates, digamma(shapes) - np.log(rates))
        return offsets - 0.5 / counts, slopes

    def draw_parameters(self, counts: Array, sums: Array, rng: np.random.Generator) -> Parameters:
        centres, shapes, rates = _normal_gamma(counts, sums)
        variances = rates / rng.standard_gamma(shapes)
        means = rng.normal(centres + np.log(self.facts["unit"]), np.sqrt(variances / counts))
        return {"log_means": means, "log_variances": variances}

    def prior(self, sample: Data) -> Prior:
        """With extra zeros, their probability has a Beta(1/2, 1/2) prior of its own."""
        if not self.zero_inflated:
            return super().prior(sample)

        def beta(statistics: Array) -> tuple[Array, Array]:
            positive = self.positive(statistics)[0]
            return self.observed(statistics)[0] - positive, positive + (0.5 - self.beta0)

        def log_normaliser(statistics: Array) -> float:
            return np.sum(
                self.log_normaliser(*self.positive(statistics)) + betaln(*beta(statistics))
            )

        def expected_coefficients(statistics: Array) -> Array:
            offsets, slopes = self.expected_coefficients(*self.positive(statistics))
            zeros, others = beta(statistics)
            slopes = np.hstack([slopes, offsets + digamma(others) - digamma(zeros)])
            return self._laid_out(digamma(zeros) - digamma(zeros + others), slopes)

        def draw(statistics: Array, rng: np.random.Generator) -> Parameters:
            plain = self.draw_parameters(*self.positive(statistics), rng)
            return plain | {ZEROS: rng.beta(*beta(statistics))}

        (count, sums), each = self.imaginary_rows(sample), np.ones(len(self.columns))
        imaginary = np.hstack([0, sums, count * each, -(count + 0.5) * each])
        return LinearPrior(self, imaginary, log_normaliser, expected_coefficients, draw)


_LOG_TAU = np.log(2 * np.pi)


def _coefficients(centres: Array, precisions: Array, log_precisions: Array) -> tuple[Array, Array]:
    offsets = (log_precisions - _LOG_TAU - precisions * centres**2) / 2
    return offsets, np.hstack([precisions * centres, -precisions / 2])


def _normal_gamma(counts: Array, sums: Array) -> tuple[Array, Array, Array]:
    """precision ~ Gamma(shape, rate), and log mean ~ N(centre, 1 / (count x precision))."""
    logs, squares = np.split(sums, 2, axis=1)
    return logs / counts, 1 + counts / 2, (squares - logs**2 / counts) / 2
