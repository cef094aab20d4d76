"""What Bernoulli and categorical columns share: probabilities drawn toward the whole table's, and
a score for a number that is none of a column's values."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from mixpipe.core.data import Data
from mixpipe.core.family import Family, bound
from mixpipe.core.features import Features
from mixpipe.core.scorer import Scorer
from mixpipe.core.shrinkage import Shrinking, share_drawn, strength
from mixpipe.core.types import Array, Parameters


@dataclass
class FewValues(Shrinking, Family):
    """Each column is shrunk by its own amount, so one in which the components do not differ costs
    no parameters. Flat arrays hold the levels of all columns side by side.
    """

    tolerant: bool = field(default=False, kw_only=True)
    """Whether any other number scores as the nearest value does, and less the farther it lies."""

    @property
    @abstractmethod
    def _sizes(self) -> Array:
        """How many levels each column has."""

    @abstractmethod
    def _flat(self, parameters: Parameters) -> Array: ...

    @abstractmethod
    def _level_counts(self, statistics: Array) -> Array: ...

    def tallied(self, data: Data, facts: Parameters) -> Parameters:
        """The further facts that those two options need."""
        found = {"total_weight": np.array(data.total_weight)}
        if not self.shrinkage:
            return found if self.tolerant else {}
        family, sample = bound(self, data.columns, facts | found, data.levels), data.sample()
        sums = family.statistics(family.encode(sample.dense()), sample.row_weights()[None])
        counts = np.zeros(family._used.shape)
        counts[family._used] = family._level_counts(sums)[0]
        return found | {"counts": counts}

    def with_unseen(self, block: Features, distances: Array) -> Features:
        """Such a cell is as rare as one in all the rows. Distances are in steps between values."""
        rarity = np.log1p(self.facts["total_weight"]) + 2 * np.log1p(distances)
        log_base = -np.where(distances > 0, rarity, 0).sum(axis=1)
        return block._replace(log_base=log_base + (0 if block.log_base is None else block.log_base))

    @cached_property
    def _used(self) -> Array:
        return np.arange(self._sizes.max()) < self._sizes[:, None]

    @cached_property
    def _overall(self) -> Array:
        counts = self.facts["counts"] + 0.01 * self._used  # A sample may lack a level.
        return (counts / counts.sum(axis=1, keepdims=True))[self._used]

    @cached_property
    def _firsts(self) -> Array:
        return np.cumsum(self._sizes) - self._sizes

    def _strengths(self, probabilities: Array) -> tuple[Array, Array]:
        count, overall = len(probabilities), self._overall
        log_ratios = np.log(overall / np.maximum(probabilities, 1e-300)).sum(axis=0)
        divergences = np.add.reduceat(overall * log_ratios, self._firsts)
        n_free, own = (count - 1) * (self._sizes - 1), float(self.facts["total_weight"]) / count
        return strength(self.shrinkage, divergences, n_free, own, (1, 100 * own))

    def smoothed(self, statistics: Array, previous: Parameters | None) -> Array:
        """The flat probabilities, one step on from `previous`."""
        counts, sizes = self._level_counts(statistics), self._sizes
        totals = np.add.reduceat(counts, self._firsts, axis=1).repeat(sizes, axis=1)
        last = self._flat(previous) if previous else (counts + self._overall) / (totals + 1)
        strengths = self._strengths(last)[0].repeat(sizes)
        return (counts + strengths * self._overall) / (totals + strengths)

    def penalised(self, parameters: Parameters) -> tuple[Scorer, float]:
        return self.scorer(parameters), self._strengths(self._flat(parameters))[1].sum()

    def describe_shrinkage(self, parameters: Parameters) -> str:
        flat, varied = self._flat(parameters), self._sizes > 1
        if len(flat) == 1 or not varied.any():
            return ""
        rows, own = self._strengths(flat)[0][varied], self.facts["total_weight"] / len(flat)
        ends = dict.fromkeys(share_drawn(end, float(own)) for end in (rows.min(), rows.max()))
        return f"probabilities drawn {' to '.join(ends)} of the way toward the whole table's"

    def count_empty_levels(self, statistics: Array) -> int:
        """Over all components, the levels whose rows round to none. EM only creeps up on 0."""
        return int((self._level_counts(statistics) < 0.5).sum())

    def occam_cost(self, parameters: Parameters, counts: Array) -> float:
        cost = (self._sizes - 1).sum() * np.log1p(counts.sum()) / 2
        if self.shrinkage != "auto":
            return cost
        odds = counts.mean() / self._strengths(self._flat(parameters))[0]
        n_free = (len(counts) - 1) * (self._sizes - 1)
        return cost + _cost_of_strengths(n_free / 2 * (odds - np.log1p(odds)))


def _cost_of_strengths(gains: Array) -> float:
    """Each column gains by choosing its own strength, and over many columns of noise that would
    pay for components. So it gives its gain back, or pays a nat and its share of saying which do.
    """
    size, named = len(gains), np.arange(len(gains) + 1)
    returned = np.r_[0, np.sort(gains).cumsum()][::-1]
    choices = gammaln(size + 1) - gammaln(named + 1) - gammaln(size - named + 1)
    return float((returned + named + choices).min())
