"""The conjugate prior of any family whose scores are linear: posterior = prior + statistics."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, Prior
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import Array, Parameters


@dataclass
class LinearPrior(Prior):
    family: Family
    statistics: Array
    """Those of the imaginary rows that the prior amounts to."""
    log_normaliser: Callable[[Array], float]
    """ln Z of K x F statistics, over all components."""
    expected_coefficients: Callable[[Array], Array]
    draw_from: Callable[[Array, np.random.Generator], Parameters]
    scorer: Callable[[Array], Scorer] = LinearScorer

    def __post_init__(self) -> None:
        self.log_normaliser0 = self.log_normaliser(self.statistics[None])

    def update(self, statistics: Array) -> Parameters:
        return {"statistics": self.statistics + statistics}

    def expect(self, posterior: Parameters) -> tuple[Scorer, float]:
        if self.family.held.keys() - {"weights"}:
            return self._expect_held(posterior)
        statistics = posterior["statistics"]
        coefficients = self.expected_coefficients(statistics)
        growth = self.log_normaliser(statistics) - len(statistics) * self.log_normaliser0
        divergence = np.vdot(statistics - self.statistics, coefficients) - growth
        return self.scorer(coefficients), float(divergence)

    def _expect_held(self, posterior: Parameters) -> tuple[Scorer, float]:
        point = self.point(posterior)
        if free := point.keys() - self.family.held.keys():
            raise MixpipeError(
                f"With a prior, this family's parameters are fixed all together or not at all: "
                f"fix {', '.join(sorted(free))} too, or use algorithm=em."
            )
        held = {name: np.broadcast_to(self.family.held[name], point[name].shape) for name in point}
        return self.family.scorer(held), 0.0

    def point(self, posterior: Parameters) -> Parameters:
        return self.family.estimate(posterior["statistics"], None)

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        return self.draw_from(posterior["statistics"], rng)
