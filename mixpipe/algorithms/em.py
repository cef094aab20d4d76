"""Expectation maximisation (Dempster, Laird and Rubin 1977; PRML 9.3)."""

from dataclasses import dataclass
from math import fsum

import numpy as np

from mixpipe.core.algorithm import Algorithm, Conclusion, Problem, State
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Parameters

_EMPTY = 1e-13  # As a share of all rows.


@register("algorithm", "em")
@dataclass
class EM(Algorithm):
    """Maximum likelihood; penalised, where the family has `shrinkage`."""

    @property
    def penalises(self) -> bool:
        return type(self).evaluate is EM.evaluate

    def update(
        self, problem: Problem, statistics: Array, previous: Parameters | None
    ) -> Parameters:
        family = problem.family
        counts = statistics[:, 0].tolist()  # Python reduces a few numbers sooner than NumPy.
        weights = statistics[:, 0] / (total := fsum(counts))
        if min(counts) < _EMPTY * total:
            # An emptied component has no estimate. It shadows the heaviest, at a weight that
            # counts for nothing, until the runner drops it.
            empty, heaviest = weights < _EMPTY, statistics[[weights.argmax()]]
            statistics = statistics.copy()
            statistics[empty] = family.scaled(heaviest, _EMPTY**2)
            weights[empty] = _EMPTY**2
        if problem.keeps_size and min(counts) < problem.one_row:
            weights = _floored(weights, problem.one_row / total)
        return family.holding({"weights": weights, **family.estimate(statistics, previous)})

    def evaluate(self, problem: Problem, variables: Parameters) -> State:
        scorer, penalty = problem.family.penalised(variables)
        statistics, total = problem.rows.expect(scorer, np.log(variables["weights"]))
        return State(variables, statistics, total - penalty)

    def conclude(self, problem: Problem, state: State) -> Conclusion:
        conclusion = super().conclude(problem, state)
        # A subclass may have another objective.
        is_known = conclusion.parameters is state.variables and self.penalises
        is_known = is_known and not problem.family.regularised
        return conclusion._replace(log_likelihood=state.objective) if is_known else conclusion


def _floored(shares: Array, least: float) -> Array:
    """The weights of greatest likelihood, given that none is under `least`."""
    least = min(least, 1 / len(shares))
    # Were the j largest left free, they would be scaled by the j-th of these. The least is right.
    scales = (1 - least * np.arange(len(shares))[::-1]) / np.sort(shares)[::-1].cumsum()
    return np.maximum(shares * scales.min(), least)
