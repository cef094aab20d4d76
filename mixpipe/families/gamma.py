"""Positive amounts whose variance is mean^2 / shape, independent within a component."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, zeta

from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.roots import root
from mixpipe.core.types import Array, Parameters
from mixpipe.families.amounts import LEAST_VARIATION, Amounts

_SHAPES = 1e-8, LEAST_VARIATION**-2


@register("family", "gamma")
@dataclass
class Gamma(Amounts):
    """Skewed positive amounts, with a mean and a shape for each component and column."""

    @property
    def plain_parameters(self) -> dict[str, Parameter]:
        return {
            "means": Parameter("positive", role="mean"),
            "shapes": Parameter("positive"),
        }

    def features(self, rows: Array) -> Array:
        rows = rows / self.facts["unit"]
        return np.hstack([rows, np.log(rows)])

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        shapes = parameters["shapes"]
        rates = shapes * self.facts["unit"] / parameters["means"]
        return shapes * np.log(rates) - gammaln(shapes), np.hstack([-rates, shapes])

    def from_averages(self, averages: Array) -> Parameters:
        (amounts, logs), unit = np.split(averages, 2, axis=1), self.facts["unit"]
        amounts = np.where(amounts > 0, amounts, 1)  # No component has a positive cell.
        means = self.held["means"] / unit + 0 * logs if "means" in self.held else amounts
        gap = np.maximum(np.log(means) - logs + (amounts / means - 1), 0.5 / _SHAPES[1])
        # Minka's (2002) start and iteration for ln shape - digamma(shape) = gap.
        shapes = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):
            error = np.log(shapes) - digamma(shapes) - gap
            shapes = 1 / (1 / shapes + error / (shapes - shapes**2 * zeta(2, shapes)))
        least = self.facts["resolution"] / unit
        narrow = means < least * np.sqrt(shapes)
        if narrow.any() and not self.held.keys() & self.plain_parameters:

            def descent(log_shapes: Array) -> Array:  # Along the bound, where sd = least.
                shapes, rates = np.exp(log_shapes), np.exp(log_shapes / 2) / least
                return digamma(shapes) - np.log(rates) - logs + (amounts * rates / shapes - 1) / 2

            start = 2 * np.log(means / least)
            bounded = np.exp(root(descent, start, np.where(narrow, -5, start), np.log(shapes)))
            means = np.where(narrow, np.maximum(means, least * np.sqrt(bounded)), means)
        shapes = np.minimum(shapes, (means / least) ** 2)
        return {"means": means * unit, "shapes": shapes.clip(*_SHAPES)}

    def centre_and_variation(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["means"], parameters["shapes"] ** -0.5

    def plain_moments(self, parameters: Parameters) -> tuple[Array, Array]:
        return parameters["means"], parameters["means"] ** 2 / parameters["shapes"]

    def plain_sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> Array:
        shapes = parameters["shapes"][labels]
        rows = rng.gamma(shapes, parameters["means"][labels] / shapes)
        return np.maximum(rows, 1e-300)  # A tiny shape's draws underflow.
