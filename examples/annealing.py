"""Deterministic annealing EM (Ueda and Nakano 1998).

MIXPIPE_PLUGINS=examples/annealing.py mixpipe algorithm=annealing algorithm.steps=30
"""

from dataclasses import dataclass

import numpy as np

from mixpipe import Count, Positive, register
from mixpipe.algorithms import EM, State


@register("algorithm", "annealing")
@dataclass
class Annealing(EM):
    """EM whose responsibilities begin softened, so that the start matters less."""

    first_power: Positive = 0.5
    """The inverse temperature at the start."""
    steps: Count = 20
    """How many iterations raise it to 1."""

    @property
    def warm_up(self):
        return self.steps

    def evaluate(self, problem, variables):
        power = self.first_power ** max(0, 1 - problem.iteration / self.steps)
        scorer = problem.family.scorer(variables).tempered(power)
        statistics, total = problem.rows.expect(scorer, power * np.log(variables["weights"]))
        return State(variables, statistics, total)
