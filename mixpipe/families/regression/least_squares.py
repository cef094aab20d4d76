"""A Gaussian response (DeSarbo and Cron 1988).

Its log-density is linear in the products of the terms and the response. So it takes the fused
pass, and the sums of those products give the exact weighted least squares.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log, pi
from typing import ClassVar

import numpy as np

from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import Array, Parameters
from mixpipe.families.regression.design import Cases
from mixpipe.families.regression.response import Response, solved

_BY_CHANCE = (5, 0.25), (15, 0.02)
"""With so few rows beyond its terms, a line can have this share of the usual variance by chance."""


@dataclass
class LeastSquares(Response):
    support = "finite numbers"
    extras: ClassVar[dict[str, Parameter]] = {"variances": Parameter("positive", ())}

    @staticmethod
    def supports(values: Array) -> Array:
        return np.abs(values) < 1e150

    @staticmethod
    def linked(cases: Cases) -> Array:
        return cases.response - cases.offset

    @staticmethod
    def mean(linear: Array) -> Array:
        return linear

    def variance(self, means: Array, parameters: Parameters) -> Array:
        return parameters["variances"]

    @cached_property
    def _pairs(self) -> Array:
        return np.column_stack(np.triu_indices(self.n_terms + 1))

    @cached_property
    def _floor(self) -> float:
        """The variance of the response's rounding, or the least that the sums can resolve."""
        pooled = float(self.facts["scale"]) ** 2
        return float(np.clip(self.facts["resolution"] ** 2 / 12, 1e-10 * pooled, 1e-3 * pooled))

    def encode(self, cases: Cases) -> Features:
        """The last value flags a complete row, and takes the place of the constant feature."""
        values = np.column_stack([self.standardised(cases), cases.trials])
        return Features.dense(values, pairs=self._pairs)

    def scorer(self, parameters: Parameters) -> Scorer:
        scale, variances = self.facts["scale"], np.maximum(parameters["variances"], 1e-100)
        slopes = (self.to_inner(parameters["coefficients"]) - self.facts["pooled"]) / scale
        residual, (first, second) = _residual_of(slopes), self._pairs.T
        squares = residual[:, first] * residual[:, second] * np.where(first == second, 1, 2)
        linear = np.zeros((len(slopes), self.n_terms + 3))
        linear[:, -1] = -(log(2 * pi) + np.log(variances)) / 2
        return LinearScorer(np.hstack([linear, -squares * scale**2 / (2 * variances[:, None])]))

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        return block.sums(responsibilities)

    def estimate(self, statistics: Array, held: Parameters) -> Parameters:
        size, scale, (first, second) = self.n_terms, self.facts["scale"], self._pairs.T
        averages = statistics[:, size + 3 :] / np.maximum(statistics[:, [size + 2]], 1e-300)
        products = np.empty((len(statistics), size + 1, size + 1))
        products[:, first, second] = products[:, second, first] = averages
        slopes = solved(products[:, :size, :size], products[:, :size, size])
        if "coefficients" in held:
            slopes[:] = (self.to_inner(held["coefficients"]) - self.facts["pooled"]) / scale
        residual = _residual_of(slopes)
        variances = scale**2 * np.einsum("ki,kij,kj->k", residual, products, residual)
        return {
            "coefficients": self.to_outer(self.facts["pooled"] + scale * slopes),
            "variances": np.maximum(variances, self._floor),
        }

    def collapsed(self, parameters: Parameters, counts: Array) -> Array:
        """Lines through tied values, or through a few rows that happen to line up."""
        variances = parameters["variances"]
        ratios, spare = variances / np.average(variances, weights=counts), counts - self.n_terms
        by_chance = [(spare < rows) & (ratios < ratio) for rows, ratio in _BY_CHANCE]
        return (variances <= 1.001 * self._floor) | np.any(by_chance, axis=0)


def _residual_of(slopes: Array) -> Array:
    """What multiplies a standardised row to give its residual."""
    return np.column_stack([-slopes, np.ones(len(slopes))])
