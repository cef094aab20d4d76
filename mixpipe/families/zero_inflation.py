"""Extra zeros, for any exponential family of counts or amounts.

A cell is 0 with probability pi, and otherwise comes from the plain family f. Then
ln p(x) = ln p(0) + [x > 0] (ln(1 - pi) + ln f(x) - ln p(0)), which needs one more feature.
Amounts have f(0) = 0, which gives the two-part model (Cragg 1971); counts give Lambert's (1992).
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from mixpipe.core.exponential import ExponentialFamily, averaged
from mixpipe.core.parameters import Parameter
from mixpipe.core.roots import root
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import Array, Parameters

ZEROS, _FLOOR = "zero_probabilities", 1e-10


@dataclass
class ZeroInflatable(ExponentialFamily):
    """`features`, `coefficients`, `from_averages` and the `plain_` members are those of f."""

    zero_inflated: bool = field(default=False, kw_only=True)
    """Whether each component and column has its own probability of an extra zero."""

    is_discrete: ClassVar[bool]
    """If so, T(0) = 0 and h(0) = 1, so that the offset is ln f(0)."""

    @property
    @abstractmethod
    def plain_parameters(self) -> dict[str, Parameter]: ...

    @abstractmethod
    def plain_moments(self, parameters: Parameters) -> tuple[Array, Array]:
        """The K x D means and variances."""

    @abstractmethod
    def plain_sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> Array: ...

    @property
    def parameters(self) -> dict[str, Parameter]:
        if not self.zero_inflated:
            return self.plain_parameters
        # The plain family's mean is no longer the cells' mean, so it loses that role.
        plain = {name: Parameter(each.constraint) for name, each in self.plain_parameters.items()}
        return plain | {ZEROS: Parameter("probability")}

    def expand(self, rows: Array) -> tuple[Array, Array | None]:
        if not self.zero_inflated:
            return super().expand(rows)
        positive = rows > 0
        features, log_base = super().expand(np.where(positive, rows, 1))
        features = features * np.tile(positive, features.shape[1] // rows.shape[1])
        return np.hstack([features, positive]), None if log_base is None else log_base * positive

    def scorer(self, parameters: Parameters) -> Scorer:
        offsets, slopes = self.coefficients(parameters)
        if self.zero_inflated:
            zeros = parameters[ZEROS].clip(_FLOOR, 1 - _FLOOR)
            plain, offsets = np.log1p(-zeros) + offsets, np.log(zeros)
            offsets = np.logaddexp(offsets, plain) if self.is_discrete else offsets
            slopes = np.hstack([slopes, plain - offsets])
        return LinearScorer(self._laid_out(offsets, slopes))

    def positive(self, statistics: Array) -> tuple[Array, Array]:
        """As `observed`, but without the zeros of a family that is inflated."""
        counts, sums = self.observed(statistics)
        size = len(self.columns)
        return (sums[:, -size:], sums[:, :-size]) if self.zero_inflated else (counts, sums)

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        if not self.zero_inflated:
            return super().estimate(statistics, previous)
        counts, sums = self.positive(statistics)
        averages = averaged(counts, sums, statistics[:, :1])
        positive = averaged(self.observed(statistics)[0], counts, statistics[:, :1]).clip(_FLOOR, 1)
        plain = self._plain_share(averages, positive, previous) if self.is_discrete else positive
        zeros = (1 - plain).clip(_FLOOR, 1 - _FLOOR)
        return self._diluted(averages, positive / plain) | {ZEROS: zeros}

    def _diluted(self, averages: Array, share: Array) -> Parameters:
        """The plain estimate, if the positive cells are this share of its own."""
        return self.from_averages(averages * np.tile(share, averages.shape[1] // share.shape[1]))

    def _plain_share(self, averages: Array, positive: Array, previous: Parameters | None) -> Array:
        """The share of cells that come from f. Solving for it spares EM many slow steps."""

        def surplus(log_plain: Array) -> Array:
            estimate = self._diluted(averages, positive / np.exp(log_plain))
            log_zero = self.coefficients(estimate | self.held)[0]
            if ZEROS not in self.held:  # Then the positive cells get their observed share.
                return log_plain + np.log(-np.expm1(log_zero) / positive)
            own = (1 - self.held[ZEROS]) * np.exp(log_zero) + 1e-300
            return log_plain - np.log(positive + (1 - positive) * own / (own + self.held[ZEROS]))

        is_usable = previous and previous[ZEROS].shape == positive.shape
        start = np.maximum(1 - previous[ZEROS], positive) if previous and is_usable else positive
        return np.exp(root(surplus, np.log(start), np.log(positive), 0))

    def means(self, parameters: Parameters) -> Array:
        return (1 - parameters.get(ZEROS, 0)) * self.plain_moments(parameters)[0]

    def variances(self, parameters: Parameters) -> Array:
        (means, variances), zeros = self.plain_moments(parameters), parameters.get(ZEROS, 0)
        return (1 - zeros) * (variances + zeros * means**2)

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        rows = self.plain_sample(parameters, labels, rng).astype(float, copy=False)
        if self.zero_inflated:
            rows[rng.random(rows.shape) < parameters[ZEROS][labels]] = 0
        return rows
