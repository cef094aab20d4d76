"""What a pass needs of a family: log-densities of a block of rows, then sums over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from mixpipe.core.features import Features
from mixpipe.core.types import Array

Collector = Callable[[Array], Array]


class Scorer(ABC):
    """K components with their parameters worked into the form that scores rows fastest."""

    @abstractmethod
    def score(self, block: Features) -> tuple[Array, Collector]:
        """K x B log-densities, and a function from K x B responsibilities to K x F sums.

        The function may reuse what scoring computed. The sums of different blocks must add.
        """

    @property
    def portable(self) -> bool:
        """Whether `score` keeps to the block's own arithmetic, and so can run on a device."""
        return False

    def finish(self, sums: Array) -> Array:
        """The family's statistics, from the sums over all blocks."""
        return sums

    def tempered(self, power: float) -> "Scorer":
        """The densities raised to a power, as in deterministic annealing."""
        return self if power == 1 else _Tempered(self, power)


@dataclass
class LinearScorer(Scorer):
    """Scores of the form W[k] . T(x), which backends run as one fused kernel."""

    coefficients: Array

    @property
    def portable(self) -> bool:
        return type(self).score is LinearScorer.score

    def score(self, block: Features) -> tuple[Array, Collector]:
        return block.scores(self.coefficients), block.sums


@dataclass
class _Tempered(Scorer):
    scorer: Scorer
    power: float

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores, collect = self.scorer.score(block)
        return self.power * scores, collect

    def finish(self, sums: Array) -> Array:
        return self.scorer.finish(sums)
