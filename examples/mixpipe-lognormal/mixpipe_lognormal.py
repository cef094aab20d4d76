"""A family as a package: mixpipe finds it by the entry point in pyproject.toml.

pip install examples/mixpipe-lognormal
mixpipe dataset=incomes family=lognormal
"""

from dataclasses import dataclass

import numpy as np

from mixpipe import Array, Data, Parameters, Positive, register
from mixpipe.families import ExponentialFamily, Parameter


@register("family", "lognormal")
@dataclass
class LogNormal(ExponentialFamily):
    """Positive columns whose logarithms are Gaussian."""

    floor: Positive = 1e-8
    """The least variance of a logarithm, which has no units."""

    support = "positive numbers"
    parameters = {"log_means": Parameter(), "log_variances": Parameter("positive")}

    def supports(self, rows: Array) -> Array:
        return np.isfinite(rows) & (rows > 0)

    def features(self, rows: Array) -> Array:
        logs = np.log(rows)
        return np.hstack([logs, logs**2])

    def log_base(self, rows: Array) -> Array:
        return -np.log(rows)

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        centres, variances = parameters["log_means"], parameters["log_variances"]
        offsets = -(centres**2 / variances + np.log(2 * np.pi * variances)) / 2
        return offsets, np.hstack([centres / variances, -0.5 / variances])

    def from_averages(self, averages: Array) -> Parameters:
        centres, squares = np.hsplit(averages, 2)
        return {"log_means": centres, "log_variances": (squares - centres**2).clip(self.floor)}

    def means(self, parameters: Parameters) -> Array:
        return np.exp(parameters["log_means"] + parameters["log_variances"] / 2)

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        spreads = np.sqrt(parameters["log_variances"])
        return rng.lognormal(parameters["log_means"][labels], spreads[labels])

    def coordinates(self, sample: Data) -> Array:
        return np.log(sample.filled())  # Otherwise the largest values would decide the start.

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        return parameters["log_variances"].min(axis=1) <= self.floor


@register("dataset", "incomes")
@dataclass
class Incomes:
    """Invented households: students, earners and the retired."""

    n_samples: int = 1500

    def load(self) -> Data:
        rng = np.random.default_rng(0)
        groups = rng.choice(3, self.n_samples, p=[0.2, 0.5, 0.3])
        medians = np.array([[9e3, 1e3], [5e4, 2e4], [2e4, 2e5]])
        rows = rng.lognormal(np.log(medians[groups]), [0.3, 0.6])
        return Data(rows, columns=("income", "savings"), labels=groups)
