"""The short way to write a family: ln p(x | k) = offset[k] + slopes[k] . T(x) + ln h(x)."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.scorer import LinearScorer
from mixpipe.core.types import Array, Parameters


@dataclass
class ExponentialFamily(Family):
    """Write `coefficients`, `from_averages` and `sample`; the pass is derived from them."""

    def features(self, rows: Array) -> Array:
        """T(x), as B x F. A boolean result is stored sparsely."""
        return rows

    def log_base(self, rows: Array) -> Array | None:
        """ln h(x) for each row, where it is not zero."""
        return None

    @abstractmethod
    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        """The K offsets and the K x F slopes."""

    @abstractmethod
    def from_averages(self, averages: Array) -> Parameters:
        """The parameters under which T(x) has these K x F means."""

    def encode(self, rows: Array) -> Features:
        rows = rows.astype(float, copy=False)  # Plugins need not think about integer overflow.
        features = self.features(rows)
        block = Features.binary(features) if features.dtype == bool else Features.dense(features)
        return block._replace(log_base=self.log_base(rows))

    def scorer(self, parameters: Parameters) -> LinearScorer:
        return LinearScorer(np.column_stack(self.coefficients(parameters)))

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        return self.from_averages(statistics[:, 1:] / statistics[:, :1])


@dataclass
class ConjugateFamily(ExponentialFamily):
    """Three more methods give an exponential family the Bayesian algorithms.

    Prior and posterior are imaginary rows: K x 1 `counts` of them, whose T(x) add up to K x F
    `sums`. Their density is exp(counts * offset + sums . slopes) / Z, up to a base measure.
    """

    @abstractmethod
    def imaginary_rows(self, sample: Data) -> tuple[float, Array]:
        """The prior's count and its F sums."""

    @abstractmethod
    def log_normaliser(self, counts: Array, sums: Array) -> Array:
        """ln Z for each component."""

    @abstractmethod
    def expected_coefficients(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        """The offsets and slopes, averaged over the posterior."""

    def prior(self, sample: Data) -> Prior:
        return _ImaginaryRows(self, np.hstack(self.imaginary_rows(sample)))


class _ImaginaryRows(Prior):
    def __init__(self, family: ConjugateFamily, statistics: Array) -> None:
        self.family, self.statistics = family, statistics
        self.log_normaliser = family.log_normaliser(*np.hsplit(statistics[None], [1]))

    def update(self, statistics: Array) -> Parameters:
        return {"statistics": self.statistics + statistics}

    def expect(self, posterior: Parameters) -> tuple[LinearScorer, float]:
        if self.family.held.keys() - {"weights"}:
            return self._expect_held(posterior)
        statistics = posterior["statistics"]
        counts, sums = statistics[:, :1], statistics[:, 1:]
        coefficients = np.column_stack(self.family.expected_coefficients(counts, sums))
        growth = self.family.log_normaliser(counts, sums) - self.log_normaliser
        divergence = np.vdot(statistics - self.statistics, coefficients) - growth.sum()
        return LinearScorer(coefficients), float(divergence)

    def _expect_held(self, posterior: Parameters) -> tuple[LinearScorer, float]:
        if free := self.point(posterior).keys() - self.family.held.keys():
            raise MixpipeError(
                f"With a prior, this family's parameters are fixed all together or not at all: "
                f"fix {', '.join(sorted(free))} too, or use algorithm=em."
            )
        return self.family.scorer(self.family.holding(self.point(posterior))), 0.0

    def point(self, posterior: Parameters) -> Parameters:
        return self.family.estimate(posterior["statistics"], None)
