"""Latent class analysis (Goodman 1974): each column takes one of its own few levels."""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from mixpipe import kernels
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, Prior, bound
from mixpipe.core.features import Features
from mixpipe.core.linear_prior import LinearPrior
from mixpipe.core.parameters import Parameter, Simplex
from mixpipe.core.random import draw_dirichlet, new_key
from mixpipe.core.registry import register
from mixpipe.core.scans import MAX_LEVELS, distinct_values
from mixpipe.core.scorer import LinearScorer
from mixpipe.core.types import Array, Parameters, Positive
from mixpipe.families.few_values import FewValues
from mixpipe.families.normal.recording import nearest_of

_FLOOR = 1e-10  # The probability of a level that a component, or all of the data, never had.


@dataclass
class Levelled(Family):
    """`probabilities` is K x D x L, in the order of `categories` and padded with zeros."""

    takes_missing = True
    least_probability: ClassVar[float] = _FLOOR

    def survey(self, data: Data) -> Parameters:
        found = distinct_values(data.source, [*range(len(data.columns))])
        for name, values in zip(data.columns, found, strict=True):
            if len(values) > min(MAX_LEVELS, max(20, data.total_weight / 2)):
                count = f"{len(values):,}" + " or more" * (len(values) > MAX_LEVELS)
                raise MixpipeError(
                    f"Column {name!r} has {count} values, too many for categories "
                    f"(at most {MAX_LEVELS:,}, and half the rows). Leave it out."
                )
        return {"values": np.concatenate(found), "sizes": np.array([*map(len, found)])}

    @property
    def categories(self) -> dict[str, list[str | float]]:
        """Each column's levels."""
        values = dict(
            zip(self.columns, np.split(self.facts["values"], self._firsts[1:]), strict=True)
        )
        return {
            name: [self.levels[name][int(code)] for code in codes]
            if name in self.levels
            else codes.tolist()
            for name, codes in values.items()
        }

    @cached_property
    def _firsts(self) -> Array:
        """Where each column's levels begin among the features."""
        return np.cumsum(self.facts["sizes"]) - self.facts["sizes"]

    @cached_property
    def _real(self) -> Array:
        """D x L: the levels that are not padding."""
        return np.arange(self.facts["sizes"].max()) < self.facts["sizes"][:, None]

    def encode(self, rows: Array) -> Features:
        values, block = self.facts["values"], Features.dense(np.empty((len(rows), 0)))
        cells, firsts = Features.dense(rows).values, np.append(self._firsts, len(values))
        starts, ones, unseen = kernels.find_levels(cells, values, firsts)
        log_base = log(_FLOOR) * unseen if unseen.any() else None
        return block._replace(starts=starts, ones=ones, n_binary=len(values), log_base=log_base)

    def scorer(self, parameters: Parameters) -> LinearScorer:
        slopes = np.log(
            np.maximum(parameters["probabilities"][:, self._real], self.least_probability)
        )
        return LinearScorer(_without_offset(slopes))

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        return block.sums(responsibilities)

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        bounds = parameters["probabilities"].cumsum(axis=2)
        return self.facts["values"].take(
            self._firsts + kernels.draw_levels(bounds, labels, new_key(rng))
        )

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        """Levels have no average, so a missing cell gets its likeliest one."""
        rows = rows.copy()
        for column, first in enumerate(self._firsts):
            missing = np.isnan(rows[:, column])
            chances = responsibilities[missing] @ parameters["probabilities"][:, column]
            rows[missing, column] = self.facts["values"][first + chances.argmax(axis=1)]
        return rows

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        values, sizes = np.split(self.facts["values"], self._firsts[1:]), self.facts["sizes"][kept]
        facts = self.facts | {"values": np.concatenate([values[i] for i in kept]), "sizes": sizes}
        if "counts" in facts:
            facts["counts"] = facts["counts"][kept, : sizes.max()]
        family = bound(
            self, tuple(self.columns[index] for index in kept), facts, self.levels, fixed=None
        )
        return family, {"probabilities": parameters["probabilities"][:, kept, : sizes.max()]}


@register("family", "categorical")
@dataclass
class Categorical(FewValues, Levelled):
    """Text or numbers as unordered levels, independent within a component."""

    a0: Positive = 0.5
    """The Dirichlet(a0, ...) prior of the Bayesian algorithms."""

    @property
    def parameters(self) -> dict[str, Parameter]:
        axes = "columns", "levels"
        return {"probabilities": Parameter(Simplex(self._real), axes, role="probability")}

    def survey(self, data: Data) -> Parameters:
        facts = super().survey(data)
        return facts | self.tallied(data, facts)

    def encode(self, rows: Array) -> Features:
        block = super().encode(rows)
        if block.log_base is None or not self.tolerant:
            return block
        nearest, steps = rows.astype(float), np.ones(len(self.columns))
        for index, values in enumerate(np.split(self.facts["values"], self._firsts[1:])):
            if self.columns[index] not in self.levels:
                cells = nearest[:, index]
                cells[cells == cells] = nearest_of(values, cells[cells == cells])
                steps[index] = np.diff(values).min() if len(values) > 1 else 1
        return self.with_unseen(super().encode(nearest), np.abs(rows - nearest) / steps)

    @property
    def _sizes(self) -> Array:
        return self.facts["sizes"]

    def _flat(self, parameters: Parameters) -> Array:
        return parameters["probabilities"][:, self._real]

    def _level_counts(self, statistics: Array) -> Array:
        return statistics[:, 1:]

    def _totals(self, sums: Array) -> Array:
        return np.add.reduceat(sums, self._firsts, axis=1)

    def _spread(self, totals: Array) -> Array:
        return np.repeat(totals, self.facts["sizes"], axis=1)

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        sums = statistics[:, 1:] + 1e-100  # A component that sees nothing of a column is uniform.
        if self.shrinkage:
            sums = self.smoothed(statistics, previous)
        probabilities = np.zeros((len(sums), *self._real.shape))
        probabilities[:, self._real] = np.maximum(sums / self._spread(self._totals(sums)), _FLOOR)
        return {"probabilities": probabilities / probabilities.sum(axis=2, keepdims=True)}

    def coordinates(self, sample: Data) -> Array:
        block = self.encode(sample.rows)
        width = min(block.n_binary, 251)  # Beyond that, levels share a coordinate.
        points, rows = np.zeros((sample.n_rows, width)), np.arange(sample.n_rows)
        np.add.at(points, (rows.repeat(np.diff(block.starts)), block.ones % width), 1)
        return points

    def prior(self, sample: Data) -> Prior:
        def log_normaliser(statistics: Array) -> float:
            return gammaln(statistics[:, 1:]).sum() - gammaln(self._totals(statistics[:, 1:])).sum()

        def expected_coefficients(statistics: Array) -> Array:
            sums = statistics[:, 1:]
            return _without_offset(digamma(sums) - self._spread(digamma(self._totals(sums))))

        def draw(statistics: Array, rng: np.random.Generator) -> Parameters:
            alpha = np.full((len(statistics), *self._real.shape), 1e-300)
            alpha[:, self._real] = statistics[:, 1:]
            return {"probabilities": draw_dirichlet(alpha, rng) * self._real}

        imaginary = np.full(1 + len(self.facts["values"]), self.a0)
        return LinearPrior(self, imaginary, log_normaliser, expected_coefficients, draw)


def _without_offset(slopes: Array) -> Array:
    coefficients = np.zeros((len(slopes), 1 + slopes.shape[1]))
    coefficients[:, 1:] = slopes
    return coefficients
