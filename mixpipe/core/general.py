"""The short way to write a family whose update has no closed form."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, neutral
from mixpipe.core.features import Features
from mixpipe.core.scorer import Collector, Scorer
from mixpipe.core.types import Array, Parameters, unflattened

_STARTING_STEPS = 5


@dataclass
class GeneralFamily(Family):
    """Declare `parameters`, and write `log_density`, `sums`, `update` and `sample`.

    The statistics also carry the parameters at which they were taken, times the count. They can
    then be scaled, merged and averaged like any others, and still say where a step begins.
    """

    @abstractmethod
    def log_density(self, parameters: Parameters, rows: Array) -> Array:
        """K x B, for B x D rows."""

    def sums(self, parameters: Parameters, rows: Array, responsibilities: Array) -> list[Array]:
        """What `update` needs, added up under K x B responsibilities: arrays of K lines each."""
        return [responsibilities @ rows]

    @abstractmethod
    def update(self, averages: list[Array], previous: Parameters) -> Parameters:
        """Parameters no worse than `previous`, from its `sums` over each component's count."""

    def scorer(self, parameters: Parameters) -> Scorer:
        return _Scorer(self, {name: parameters[name] for name in self._shapes[1]})

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        parameters = neutral(self, len(responsibilities))
        with np.errstate(all="ignore"):  # A component may have no rows.
            for step in range(_STARTING_STEPS, -1, -1):
                scorer = _Scorer(self, parameters)
                statistics = scorer.finish(scorer.collect(block.values, responsibilities))
                if step and len(block.values):
                    parameters = self.estimate(statistics, None)
        return np.where(statistics[:, :1] > 0, statistics, 0)

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        sums, parameters = self._shapes
        averages = unflattened(statistics[:, 1:] / statistics[:, :1], [*sums, *parameters.values()])
        previous = dict(zip(parameters, averages[len(sums) :], strict=True))
        return self.update(averages[: len(sums)], previous)

    @cached_property
    def _shapes(self) -> tuple[list[tuple[int, ...]], dict[str, tuple[int, ...]]]:
        """Those of one component's sums and parameters."""
        if not (parameters := neutral(self, 1)):
            raise MixpipeError(f"The {type(self).__name__} family must declare its `parameters`.")
        sums = self.sums(parameters, np.empty((0, len(self.columns))), np.empty((1, 0)))
        shapes = {name: values.shape[1:] for name, values in parameters.items()}
        return [values.shape[1:] for values in sums], shapes


@dataclass
class _Scorer(Scorer):
    family: GeneralFamily
    parameters: Parameters

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores = self.family.log_density(self.parameters, block.values)
        return scores, lambda responsibilities: self.collect(block.values, responsibilities)

    def collect(self, rows: Array, responsibilities: Array) -> Array:
        sums = self.family.sums(self.parameters, rows, responsibilities)
        return _lines([responsibilities.sum(axis=1), *sums])

    def finish(self, sums: Array) -> Array:
        own = _lines([self.parameters[name] for name in self.family.parameters])
        return np.hstack([sums, sums[:, :1] * own])


def _lines(arrays: list[Array]) -> Array:
    return np.hstack([values.reshape(len(values), -1) for values in arrays])
