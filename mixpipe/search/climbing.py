"""Iterating from a start: when to stop, and which of several climbs to go on with."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from mixpipe.algorithms.em import EM
from mixpipe.algorithms.starts import Starts
from mixpipe.core.algorithm import State
from mixpipe.core.types import Array
from mixpipe.model import Model

ROUGH = 2e-5
"""A gain per row that is small enough to compare fits at."""
_PATIENCE = 10  # How many of its last gains a climb may be behind its goal.
_PATH_BYTES = 2**20
_NOISE = 1e-5  # The most that rounding moves an objective, as a share of it.


def has_settled(gain: float, previous_gain: float, tolerance: float, objective: float) -> bool:
    """Two small gains in a row, shrinking so fast that all the rest would be small too.

    On a plateau the gains are small but do not shrink. In float32 they may never be small, as
    rounding sends the fit round a cycle; two steps that get nowhere end that.
    """
    if gain + previous_gain <= 0 and abs(gain) + abs(previous_gain) < _NOISE * abs(objective):
        return True
    if not previous_gain < tolerance:
        return False
    rate = gain / previous_gain if previous_gain > 0 else 0.0
    return gain <= 1e-14 * abs(objective) or gain < tolerance * (1 - rate)


def has_fallen(objective: float, best: float, total_weight: float) -> bool:
    """Whether it stands below its best by more than rounding, which no sound algorithm does."""
    return best - objective > _NOISE * max(abs(best), total_weight)


def collapsed(starts: Starts, state: State) -> list[int]:
    """The components that hold rows, but only as a spike."""
    problem, counts = starts.problem, state.statistics[:, 0]
    occupied = problem.family.occupied(counts, starts.data.one_row)
    statistics = state.statistics[occupied]
    if starts.algorithm.bayesian:  # A prior hides a spike, but does not make it a cluster.
        parameters = EM().update(problem, statistics, None)
    else:
        parameters = starts.algorithm.parameters(problem, state.variables)
        parameters = {name: values[occupied] for name, values in parameters.items()}
    return occupied[problem.family.collapsed(parameters, statistics)].tolist()


@dataclass
class Climb:
    starts: Starts
    state: State
    move: str = ""
    parent: "Climb | None" = None
    """The climb whose end that move was made from."""

    def __post_init__(self) -> None:
        self.problem, self.algorithm = self.starts.problem, self.starts.algorithm
        self.gain = self.previous_gain = inf
        self.best = self.state.objective
        self.earlier: list[State] = []

    @classmethod
    def after(
        cls, starts: Starts, statistics: Array, move: str = "", parent: "Climb | None" = None
    ) -> "Climb":
        return cls(starts, starts.algorithm.restart(starts.problem, statistics), move, parent)

    def path(self) -> list[tuple[State, str]]:
        """The states that led here, as far back as they kept rising, and the move before each."""
        states = [*self.earlier, self.state]
        before = self.parent.path() if self.parent else []
        if before and self.state.objective > before[-1][0].objective:
            states = [state for state in states if state.objective > before[-1][0].objective]
            return [*before, (states[0], self.move), *((state, "") for state in states[1:])]
        return [(state, "") for state in states]

    def model(self, prune: bool = False) -> Model:
        """Where it stands; if pruned, without the components that hold no row."""
        family = self.problem.family
        model = Model(family, self.algorithm.parameters(self.problem, self.state.variables))
        if not prune:
            return model
        return model.keeping(family.occupied(self.state.statistics[:, 0], self.starts.data.one_row))

    @property
    def _stride(self) -> int:
        """The iterations in a step."""
        return 1 if self.algorithm.accelerate else 3

    def step(self) -> None:
        before = self.state.objective
        for _ in range(self._stride):
            if len(self.earlier) * self.state.statistics.nbytes < _PATH_BYTES:
                self.earlier.append(self.state._replace(trail=None))
            self.state = self.algorithm.advance(self.problem, self.state)
            self.best = max(self.best, self.state.objective)
        self.gain, self.previous_gain = self.state.objective - before, self.gain

    def run(self, most_steps: int, goal: float = -inf) -> "Climb":
        """Until the gains are rough, or too small ever to reach the goal, or the steps run out."""
        rough = ROUGH * self.problem.rows.total_weight
        for _ in range(most_steps):
            if not self.gain > max(rough, (goal - self.state.objective) / _PATIENCE):
                break
            self.step()
        return self

    def finish(self, max_iter: int | None = None) -> "Climb":
        """Until it has settled; by default, nearly as long as the fit itself would go on."""
        for _ in range(200 if max_iter is None else -(-max_iter // self._stride)):
            if self._settled:
                break
            self.step()
        return self

    @property
    def _settled(self) -> bool:
        tolerance = max(self.algorithm.tol, 1e-9) * self.problem.rows.total_weight
        return has_settled(self.gain, self.previous_gain, tolerance, self.state.objective)

    @property
    def converged(self) -> bool:
        total = self.problem.rows.total_weight
        return self._settled and not has_fallen(self.state.objective, self.best, total)

    @property
    def n_collapsed(self) -> int:
        return len(collapsed(self.starts, self.state))


def ranked(climbs: Iterable[Climb], tie: float = ROUGH) -> list[Climb]:
    """Sound fits first, then by objective. In a near tie, the earlier wins."""
    climbs = list(climbs)
    if len(climbs) < 2:
        return climbs
    best = max(climb.state.objective for climb in climbs)
    grain = tie * climbs[0].problem.rows.total_weight
    return sorted(climbs, key=lambda c: (c.n_collapsed, (best - c.state.objective) // grain))


def race(climbs: list[Climb], most_steps: int, goal: float = -inf) -> Climb:
    """Run them all a little and drop the worse half, again and again."""
    beaten: list[Climb] = []
    steps = 2
    while len(climbs) > 1:
        climbs = ranked(climb.run(steps, goal) for climb in climbs)
        climbs, beaten = climbs[: len(climbs) // 2], climbs[len(climbs) // 2 :] + beaten
        steps += 2
    for climb in climbs + beaten:
        if not climb.run(most_steps, goal).n_collapsed:
            return climb
    return ranked(climbs + beaten)[0]
