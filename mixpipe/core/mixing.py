"""The mixing interface: how a row's prior over the components departs from the weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Prior
from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.scorer import Collector, Scorer
from mixpipe.core.types import Array, Parameters


class Term(ABC):
    """One term of the log prior. It is a dataclass of arrays, which are stored with the model.

    Its statistics are each component's count times that component's `targets`: what the update
    would set. So they can be scaled, merged and averaged along with the components' own.
    """

    name: ClassVar[str]

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {}

    @property
    def first_targets(self) -> Array:
        """One component's, before any pass."""
        return np.empty(0)

    @property
    def n_sums(self) -> int:
        return 0

    @property
    def owned(self) -> Array:
        """The classes, if any, to which it ties the first components."""
        return np.empty(0, int)

    @abstractmethod
    def attach(self, block: Features, rows: Array) -> Features:
        """The block, carrying what this term needs of the rows."""

    @abstractmethod
    def adjust(
        self, parameters: Parameters, n_components: int, block: Features, log_priors: Array
    ) -> tuple[Array, Collector | None]:
        """The M x K x B log priors with this term, and what turns responsibilities into sums."""

    def targets(self, parameters: Parameters, counts: Array, sums: Array) -> Array:
        return sums

    def estimate(self, counts: Array, targets: Array) -> Parameters:
        return {}

    def normalise(self, parameters: Parameters) -> Parameters:
        """The same model, in the form in which it is reported."""
        return parameters

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        return []

    def units(self) -> Parameters:
        """What counts as a large change in its parameters."""
        return {}

    def prior(self) -> Prior | None:
        """One whose `expect` gives, in place of a scorer, the parameters to adjust by."""
        return None

    def check(self, rows: Array, first_row: int) -> None:  # noqa: B027
        """Refuse cells that it cannot use."""


@dataclass
class MixingScorer(Scorer):
    """The components' scorer, with the terms that the pass adds to their scores."""

    components: Scorer
    terms: tuple[Term, ...]
    parameters: Parameters
    n_components: int | None = None
    """Of one model, where several draws of it stand in the pass as one."""
    power: float = 1.0
    """That of tempering, which the log weights already have."""

    def score(self, block: Features) -> NoReturn:
        raise MixpipeError(
            "Known labels, covariates and noise need mixpipe's own pass over a block, which this "
            "backend or algorithm does not use."
        )

    def log_priors(self, block: Features, log_weights: Array) -> tuple[Array, Collector]:
        """M x K x B, with one more component for noise; and the terms' MK x F sums."""
        size, collectors = self.n_components or log_weights.shape[1], []
        log_priors = (log_weights / self.power)[:, :, None].repeat(len(block.values), axis=2)
        for term in self.terms:
            log_priors, collector = term.adjust(self.parameters, size, block, log_priors)
            collectors += [collector] if collector else []
        log_priors *= self.power
        nothing = np.empty((log_weights.size, 0))
        return log_priors, lambda found: np.hstack([nothing, *(each(found) for each in collectors)])

    def finish(self, sums: Array) -> Array:
        ends = np.cumsum([0, *(term.n_sums for term in self.terms)])
        own, *others = np.hsplit(sums, sums.shape[1] - ends[-1] + ends[:-1])
        counts, each = sums[:, 0], zip(self.terms, others, strict=True)
        targets = np.hstack([term.targets(self.parameters, counts, found) for term, found in each])
        return np.hstack([self.components.finish(own.copy()), counts[:, None] * targets])

    def tempered(self, power: float) -> Scorer:
        return replace(self, components=self.components.tempered(power), power=self.power * power)


def targets_in(statistics: Array) -> Array:
    """From a term's statistics, with the count before them."""
    return statistics[:, 1:] / np.maximum(statistics[:, :1], 1e-300)
