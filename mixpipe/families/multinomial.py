"""A row of counts, such as a document's words. Its total is given, and is not modelled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from mixpipe.core import sparse
from mixpipe.core.data import Data
from mixpipe.core.family import Family, Prior, bound
from mixpipe.core.features import Features
from mixpipe.core.linear_prior import LinearPrior
from mixpipe.core.parameters import Parameter
from mixpipe.core.random import draw_dirichlet
from mixpipe.core.registry import register
from mixpipe.core.scorer import LinearScorer
from mixpipe.core.types import Array, Count, Parameters, Positive
from mixpipe.families import counts
from mixpipe.families.whole_rows import CompletingScorer, Completion, WholeRows, block_of, rows_in

_QUANTILES, _USUAL_TOTAL = (np.arange(100) + 0.5) / 100, 100


@register("family", "multinomial")
@dataclass
class Multinomial(WholeRows):
    """A row of counts, with each column's probability in each component. It may be sparse."""

    a0: Positive = 0.5
    """The Dirichlet(a0, ...) prior of the Bayesian algorithms."""
    total: Count | None = None
    """That of the rows that `sample` draws. By default they vary as the data's do."""

    support = counts.SUPPORT

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"probabilities": Parameter("simplex", role="probability")}

    def supports(self, rows: Array) -> Array:
        return counts.are_counts(rows)

    def survey(self, data: Data) -> Parameters:
        sample = data.sample()
        totals, weights = sparse.row_sums(sparse.zero_filled(sample.rows)), sample.row_weights()
        return {"totals": np.quantile(totals, _QUANTILES, weights=weights, method="inverted_cdf")}

    @property
    def _totals(self) -> Array:
        surveyed = None if self.total else self.facts.get("totals")
        return np.array([self.total or _USUAL_TOTAL]) if surveyed is None else surveyed

    def encode(self, rows: Any) -> Features:
        absent = sparse.missing_flags(rows := rows.astype(float, copy=False))
        rows = rows if absent is None else sparse.zero_filled(rows)
        orders = sparse.row_sums(sparse.mapped(counts.log_factorials, rows))
        return block_of(rows, absent, counts.log_factorials(sparse.row_sums(rows)) - orders)

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        probabilities = self.from_averages(parameters["probabilities"])["probabilities"]
        return np.zeros(len(probabilities)), np.log(probabilities)

    def scorer(self, parameters: Parameters) -> LinearScorer:
        return _Scorer(self._laid_out(*self.coefficients(parameters)), self.complete)

    def complete(self, slopes: Array, block: Features) -> Completion:
        """Given their own total, the observed cells are a multinomial of their own."""
        probabilities, totals = np.exp(slopes), sparse.row_sums(rows_in(block))
        seen = np.maximum(1 - probabilities @ block.absent.T, 1e-16)
        return -totals * np.log(seen), totals / seen, probabilities

    def from_averages(self, averages: Array) -> Parameters:
        """A word that a component never had keeps a finite score."""
        floor = counts.FLOOR / averages.shape[1] * averages.sum(axis=1, keepdims=True) + 1e-100
        averages = np.maximum(averages, floor)
        return {"probabilities": averages / averages.sum(axis=1, keepdims=True)}

    def means(self, parameters: Parameters) -> Array:
        return self._totals.mean() * parameters["probabilities"]

    def variances(self, parameters: Parameters) -> Array:
        shares = parameters["probabilities"]
        return self.means(parameters) * (1 - shares) + self._totals.var() * shares**2

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        totals = rng.choice(self._totals, len(labels)).astype(np.int64)
        probabilities = self.from_averages(parameters["probabilities"])["probabilities"]
        return rng.multinomial(totals, probabilities[labels]).astype(float)

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        """A row with no cell at all has no total to go by, and takes the usual one."""
        filled = super().impute(parameters, rows, responsibilities)
        empty = np.isnan(rows).all(axis=1, keepdims=True)
        return np.where(empty, responsibilities @ self.means(parameters), filled)

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        shares, columns = (
            parameters["probabilities"][:, kept],
            tuple(np.take(self.columns, kept).tolist()),
        )
        facts = {"totals": np.round(self._totals * shares.sum(axis=1).mean())}
        return bound(self, columns, facts, {}, fixed=None), self.from_averages(shares)

    def coordinates(self, sample: Data) -> Array:
        return counts.hellinger_coordinates(sample.rows)

    def prior(self, sample: Data) -> Prior:
        def log_normaliser(statistics: Array) -> float:
            return gammaln(statistics[:, 1:]).sum() - gammaln(statistics[:, 1:].sum(axis=1)).sum()

        def expected_coefficients(statistics: Array) -> Array:
            sums = statistics[:, 1:]
            slopes = digamma(sums) - digamma(sums.sum(axis=1, keepdims=True))
            return self._laid_out(np.zeros(len(sums)), slopes)

        def draw(statistics: Array, rng: np.random.Generator) -> Parameters:
            return {"probabilities": draw_dirichlet(statistics[:, 1:], rng)}

        def scorer(coefficients: Array) -> LinearScorer:
            return _Scorer(coefficients, self.complete)

        imaginary = np.full(1 + len(self.columns), self.a0)
        return LinearPrior(self, imaginary, log_normaliser, expected_coefficients, draw, scorer)


class _Scorer(CompletingScorer):
    def missing_sums(self, block: Features, of_rows: Array, of_columns: Array) -> Array:
        """A sampler draws the missing counts, which are Poisson at a Gamma-distributed rate."""
        if block.key is None:
            return super().missing_sums(block, of_rows, of_columns)
        rng, seen = np.random.default_rng(block.key), 1 - of_columns @ block.absent.T
        rates = rng.gamma(of_rows * (seen := np.maximum(seen, 1e-16)), 1 / seen)
        return rng.poisson(np.minimum(super().missing_sums(block, rates, of_columns), 2.0**53))
