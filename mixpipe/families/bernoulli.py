"""Independent binary columns (PRML 9.3.3)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy.special import betaln, digamma

from mixpipe.core.data import Data
from mixpipe.core.exponential import ConjugateFamily, encode_cells
from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Parameters, Positive
from mixpipe.families.few_values import FewValues


@register("family", "bernoulli")
@dataclass
class Bernoulli(FewValues, ConjugateFamily):
    """Columns of 0 and 1, independent within a component."""

    a0: Positive = 0.5
    b0: Positive = 0.5
    """The Beta(a0, b0) prior of the Bayesian algorithms."""
    floor: Annotated[float, Meta(ge=1e-15, lt=0.5)] = 1e-10
    """Probabilities stay this far from 0 and 1, so that an unseen value has a finite score."""

    @property
    def support(self) -> str:  # type: ignore[override]
        return ConjugateFamily.support if self.tolerant else "0 and 1"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"probabilities": Parameter("probability", role="probability")}

    def supports(self, rows: Array) -> Array:
        return super().supports(rows) if self.tolerant else rows == rows.astype(bool, copy=False)

    def survey(self, data: Data) -> Parameters:
        return self.tallied(data, {})

    def encode(self, rows: Array) -> Features:
        flags = rows.astype(bool, copy=False)
        if flags is rows or not self.tolerant or (rows == flags).all():
            return encode_cells(rows, flags)
        flags = rows > 0.5
        return self.with_unseen(encode_cells(rows, flags), np.abs(rows.astype(float) - flags))

    @property
    def _sizes(self) -> Array:
        return np.full(len(self.columns), 2)

    def _flat(self, parameters: Parameters) -> Array:
        return _both(1, parameters["probabilities"])

    def _level_counts(self, statistics: Array) -> Array:
        return _both(*self.observed(statistics))

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        if not self.shrinkage:
            return super().estimate(statistics, previous)
        return self.from_averages(self.smoothed(statistics, previous)[:, 1::2])

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        probabilities = parameters["probabilities"].clip(self.floor, 1 - self.floor)
        log_zero = np.log1p(-probabilities)
        return log_zero, np.log(probabilities) - log_zero

    def from_averages(self, averages: Array) -> Parameters:
        return {"probabilities": averages.clip(self.floor, 1 - self.floor)}

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        probabilities = parameters["probabilities"].take(labels, axis=0)
        return np.less(rng.random(probabilities.shape), probabilities, out=probabilities)

    def imaginary_rows(self, sample: Data) -> tuple[float, Array]:
        return self.a0 + self.b0, np.full(len(self.columns), self.a0)

    def log_normaliser(self, counts: Array, sums: Array) -> Array:
        return betaln(sums, counts - sums)

    def expected_coefficients(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        zeros = digamma(counts - sums)
        return zeros - digamma(counts), digamma(sums) - zeros

    def draw_parameters(self, counts: Array, sums: Array, rng: np.random.Generator) -> Parameters:
        return self.from_averages(rng.beta(sums, counts - sums))


def _both(totals: Array | float, ones: Array) -> Array:
    """Each column's zeros, then its ones."""
    return np.stack([np.maximum(totals - ones, 0), ones], axis=2).reshape(len(ones), -1)
