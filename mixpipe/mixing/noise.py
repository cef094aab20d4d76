"""One more component, flat on the data's bounding box (Banfield and Raftery 1993)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixpipe.core import scans
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Prior
from mixpipe.core.features import Features
from mixpipe.core.mixing import Term, targets_in
from mixpipe.core.parameters import Parameter
from mixpipe.core.part import Part
from mixpipe.core.scorer import Collector
from mixpipe.core.types import Array, Parameters
from mixpipe.mixing.weights import dirichlet

_FIRST_ODDS = 0.1


@dataclass(frozen=True, eq=False)
class Noise(Term):
    """Every component carries a copy of `noise_weight`, and the weights sum to 1 less that."""

    indices: Array
    low: Array
    high: Array
    widths: Array
    """Each column's range; for a discrete one, how many values it has."""
    discrete: Array

    name = "noise"

    @classmethod
    def of(cls, data: Data, parts: list[Part]) -> Self:
        boxes = []
        for part in parts:
            if part.whole_rows:
                raise MixpipeError(
                    f"noise is flat on a box, and the rows of the {part.name} family fill none."
                )
            low, high = scans.extremes(data.source, part.indices)
            if part.kind == "binary":
                low, high = np.zeros_like(low), np.ones_like(high)
            widths = high - low + (part.kind != "real")
            if part.kind == "level":
                widths = np.array([*map(len, part.categories.values())], float)
            # A constant column is as wide as the variance that a Gaussian gives it.
            widths = np.where(widths > 0, widths, np.sqrt(12e-6))
            boxes.append((part.indices, low, high, widths, np.full(len(low), part.kind != "real")))
        return cls(*map(np.concatenate, zip(*boxes, strict=True)))

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"noise_weight": Parameter("probability", (), shared=True)}

    @property
    def first_targets(self) -> Array:
        return np.array([_FIRST_ODDS])

    @property
    def n_sums(self) -> int:
        return 2

    def outside(self, rows: Array) -> Array:
        cells = rows[:, self.indices]
        cells = cells.toarray() if hasattr(cells, "toarray") else cells
        return np.asarray(((cells < self.low) | (cells > self.high)).any(axis=1))

    def attach(self, block: Features, rows: Array) -> Features:
        """The pass leaves `log_base` out of every score, so it is taken out of this one too."""
        cells = rows[:, self.indices]
        log_density = (cells == cells) @ -np.log(self.widths)
        if block.known is not None:
            log_density[block.known >= 0] = -np.inf
        return block._replace(noise=log_density - (0 if block.log_base is None else block.log_base))

    def adjust(
        self, parameters: Parameters, n_components: int, block: Features, log_priors: Array
    ) -> tuple[Array, Collector]:
        assert block.noise is not None
        n_models, size, _ = log_priors.shape
        weights = parameters["noise_weight"].reshape(n_models, 1, -1).mean(axis=2, keepdims=True)
        log_priors += parameters.get("log_rest", np.zeros(1))[0]
        with np.errstate(divide="ignore"):
            log_priors = np.concatenate([log_priors, np.log(weights) + block.noise], axis=1)

        def collect(responsibilities: Array) -> Array:
            counts = responsibilities.sum(axis=2)
            return np.column_stack([counts[:, -1], counts[:, :-1].sum(axis=1)]).repeat(size, axis=0)

        return log_priors, collect

    def targets(self, parameters: Parameters, counts: Array, sums: Array) -> Array:
        """The odds of noise."""
        return sums[:, :1] / np.maximum(sums[:, 1:], 1e-300)

    def estimate(self, counts: Array, targets: Array) -> Parameters:
        odds = max(counts @ targets[:, 0] / counts.sum(), 1e-12)
        return {"noise_weight": np.full(len(counts), odds / (1 + odds))}

    def normalise(self, parameters: Parameters) -> Parameters:
        weights, noise = parameters["weights"], parameters["noise_weight"]
        return parameters | {"weights": weights * ((1 - noise) / weights.sum())}

    def prior(self) -> Prior:
        return _Beta()

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Cells of the columns at `indices`."""
        spans = self.high - self.low + self.discrete
        offsets = spans * rng.random((n_rows, len(spans)))
        return self.low + np.where(self.discrete, np.floor(offsets), offsets)


class _Beta(Prior):
    """Flat, for the noise against all the other components together."""

    def update(self, statistics: Array) -> Parameters:
        counts = statistics[:, 0]
        totals = [counts @ targets_in(statistics)[:, 0], counts.sum()]
        return {"noise_counts": np.tile(totals, (len(counts), 1))}

    def expect(self, posterior: Parameters) -> tuple[Parameters, float]:
        found = dirichlet(posterior["noise_counts"][0], 1.0)
        noise, rest = found.mean_log[:, None]
        return {"noise_weight": np.exp(noise), "log_rest": rest}, found.divergence

    def point(self, posterior: Parameters) -> Parameters:
        alpha = 1 + posterior["noise_counts"]
        return {"noise_weight": alpha[:, 0] / alpha.sum(axis=1)}

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        counts = posterior["noise_counts"]
        return {"noise_weight": np.full(len(counts), rng.beta(*(1 + counts[0])))}
