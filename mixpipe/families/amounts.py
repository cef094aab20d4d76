"""What the families of positive amounts have in common."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.types import Array, Parameters
from mixpipe.families.zero_inflation import ZeroInflatable

LEAST_VARIATION = 1e-4
"""As a share of a component's centre. Below it, expanded log-densities would lose their digits."""


@dataclass
class Amounts(ZeroInflatable):
    """Amounts are measured in each column's `unit`, and no spread is below its `resolution`."""

    is_discrete = False

    @property
    def support(self) -> str:  # type: ignore[override]
        return "numbers from 0" if self.zero_inflated else "positive numbers (0 if zero_inflated)"

    def supports(self, rows: Array) -> Array:
        return (rows >= 0 if self.zero_inflated else rows > 0) & (rows < np.float64(1e150))

    def survey(self, data: Data) -> Parameters:
        """From the distinct values, so that repeating a row or weighting it changes nothing."""
        facts = []
        for cells in data.sample().dense().T.astype(float):
            values = np.unique(cells[(cells > 0) & (cells < np.inf)])
            values = values if len(values) else np.ones(1)
            gaps = np.diff(values, prepend=0)
            gaps = gaps[gaps > 1e-12 * values]  # Others are ties but for rounding.
            facts.append((values[len(values) // 2], gaps.min(), len(gaps) > 1))
        units, gaps, varies = np.array(facts).T
        # A bell this wide has height 1 / gap, so that it gives one value a probability of 1.
        return {"unit": units, "resolution": gaps / np.sqrt(2 * np.pi), "varies": varies > 0}

    def log_base(self, rows: Array) -> Array:
        return -np.log(rows)

    @abstractmethod
    def centre_and_variation(self, parameters: Parameters) -> tuple[Array, Array]:
        """K x D each. Their product is the spread that the resolution bounds."""

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        centres, variations = self.centre_and_variation(parameters)
        least = np.maximum(self.facts["resolution"] / centres, LEAST_VARIATION)
        has_cells = self.positive(statistics)[0] > 1e-6 * statistics[:, :1]
        return np.asarray(
            ((variations < 1.001 * least) & has_cells & self.facts["varies"]).any(axis=1)
        )

    def logarithms(self, sample: Data) -> Data:
        """In the units, and missing where the amount is 0."""
        rows = sample.dense() / self.facts["unit"]
        return Data(np.log(np.where(rows > 0, rows, np.nan)), weights=sample.weights)

    def coordinates(self, sample: Data) -> Array:
        """Logarithms tell small amounts apart, and roots let a long tail be a cluster."""
        rows = sample.dense() / self.facts["unit"]
        roots = Data(np.sqrt(rows), weights=sample.weights)
        points = [self.logarithms(sample).standardised(), roots.standardised()]
        return np.hstack([*points, rows == 0] if self.zero_inflated else points)
