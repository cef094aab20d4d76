"""Iterating from a start: when to stop, and which of several climbs to go on with."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from mixpipe.core.algorithm import Algorithm, Problem, State

ROUGH = 2e-5
"""A gain per row that is small enough to compare fits at."""


def has_settled(gain: float, previous_gain: float, tolerance: float, objective: float) -> bool:
    """Two small gains in a row, shrinking so fast that all the rest would be small too.

    On a plateau the gains are small but do not shrink.
    """
    if not previous_gain < tolerance:
        return False
    rate = gain / previous_gain if previous_gain > 0 else 0.0
    return gain <= 1e-14 * abs(objective) or gain < tolerance * (1 - rate)


def count_collapsed(problem: Problem, algorithm: Algorithm, state: State) -> int:
    if algorithm.bayesian:  # A prior bounds the likelihood.
        return 0
    parameters = algorithm.parameters(problem, state.variables)
    return int(problem.family.collapsed(parameters, state.statistics).sum())


@dataclass
class Climb:
    problem: Problem
    algorithm: Algorithm
    origin: State
    """Climbing from here again takes the same path."""

    def __post_init__(self) -> None:
        self.state, self.gain, self.previous_gain = self.origin, inf, inf

    def step(self) -> None:
        before = self.state.objective
        for _ in range(1 if self.algorithm.accelerate else 3):
            self.state = self.algorithm.advance(self.problem, self.state)
        self.gain, self.previous_gain = self.state.objective - before, self.gain

    def run(self, most_steps: int) -> "Climb":
        """Until the gains are rough, or the steps run out."""
        for _ in range(most_steps):
            if not self.gain > ROUGH * self.problem.rows.total_weight:
                break
            self.step()
        return self

    def finish(self) -> "Climb":
        """Until it has converged, or nearly as long as the fit itself would go on."""
        tolerance = max(self.algorithm.tol, 1e-10) * self.problem.rows.total_weight
        for _ in range(200):
            if has_settled(self.gain, self.previous_gain, tolerance, self.state.objective):
                break
            self.step()
        return self

    @property
    def n_collapsed(self) -> int:
        return count_collapsed(self.problem, self.algorithm, self.state)


def ranked(climbs: Iterable[Climb]) -> list[Climb]:
    """Sound fits first, then by objective. Rounding never settles a tie: the earlier wins."""
    climbs = list(climbs)
    if len(climbs) < 2:
        return climbs
    best = max(climb.state.objective for climb in climbs)
    grain = 1e-8 * climbs[0].problem.rows.total_weight
    return sorted(climbs, key=lambda c: (c.n_collapsed, (best - c.state.objective) // grain))


def race(climbs: list[Climb], most_steps: int) -> Climb:
    """Run them all a little and drop the worse half, again and again."""
    beaten: list[Climb] = []
    steps = 2
    while len(climbs) > 1:
        climbs = ranked(climb.run(steps) for climb in climbs)
        climbs, beaten = climbs[: len(climbs) // 2], climbs[len(climbs) // 2 :] + beaten
        steps += 2
    for climb in climbs + beaten:
        if not climb.run(most_steps).n_collapsed:
            return climb
    return ranked(climbs + beaten)[0]
