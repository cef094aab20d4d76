"""A family as a package: mixpipe finds it by the entry point in pyproject.toml.

pip install examples/mixpipe-wald
mixpipe dataset=reactions family=wald
"""

from dataclasses import dataclass

import numpy as np

from mixpipe import Array, Data, Parameters, Positive, register
from mixpipe.families import ExponentialFamily, Parameter


@register("family", "wald")
@dataclass
class Wald(ExponentialFamily):
    """Inverse Gaussian columns, such as response times. The variance is mean^3 / shape."""

    floor: Positive = 1e-8
    """The least variance, as a share of the squared mean."""

    support = "positive numbers"
    parameters = {"means": Parameter("positive", role="mean"), "shapes": Parameter("positive")}

    def supports(self, rows: Array) -> Array:
        return np.isfinite(rows) & (rows > 0)

    def features(self, rows: Array) -> Array:
        return np.hstack([rows, 1 / rows])

    def log_base(self, rows: Array) -> Array:
        return -np.log(2 * np.pi * rows**3) / 2

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        means, shapes = parameters["means"], parameters["shapes"]
        return np.log(shapes) / 2 + shapes / means, np.hstack([-shapes / means**2, -shapes]) / 2

    def from_averages(self, averages: Array) -> Parameters:
        means, inverses = np.hsplit(averages, 2)
        return {"means": means, "shapes": means / (means * inverses - 1).clip(self.floor)}

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        return rng.wald(parameters["means"][labels], parameters["shapes"][labels])

    def coordinates(self, sample: Data) -> Array:
        return np.log(sample.filled())  # Otherwise the largest values would decide the start.

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        return (parameters["means"] / parameters["shapes"]).min(axis=1) < 2 * self.floor


@register("dataset", "reactions")
@dataclass
class Reactions:
    """Invented seconds to answer two questions, by those who guess, know and work it out."""

    n_samples: int = 1500

    def load(self) -> Data:
        rng = np.random.default_rng(0)
        groups = rng.choice(3, self.n_samples, p=[0.2, 0.5, 0.3])
        means = np.array([[0.4, 0.4], [1.2, 2], [5, 12]])[groups]
        return Data(rng.wald(means, 8 * means), columns=("easy", "hard"), labels=groups)
