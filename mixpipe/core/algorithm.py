"""The algorithm interface: start, step, done and conclude. An algorithm knows no family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import nan
from typing import ClassVar, Literal, NamedTuple

from mixpipe.core.backend import Rows
from mixpipe.core.family import Prior
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Count, NonNegative, Parameters, Whole

ROUNDING = 1e-5
"""The most that rounding, in float32, moves an objective, as a share of it."""


class Problem(NamedTuple):
    """What an algorithm is given, besides its own state."""

    family: Specification
    rows: Rows
    prior: Prior | None = None
    """Set for Bayesian algorithms."""
    iteration: int = 0
    """The number of the one being taken, from 1; the start is 0."""
    one_row: float = 1.0
    """The weight of one row's worth of data."""
    n_rows: int = 0
    numbered: bool = False
    """Whether the user's start, labels or fixed values say which component is which."""
    keeps_size: bool = False
    """Whether every component must stay, though the objective would rise if some emptied."""


class State(NamedTuple):
    """All that is needed to continue."""

    variables: Parameters
    """The algorithm's own: parameters under EM, their posterior under VBEM."""
    statistics: Array
    """From a pass at those variables."""
    objective: float
    """At those variables, totalled over the rows."""
    reach: float = 4.0
    """How many plain steps the next extrapolation may span."""
    key: int = 0
    """Seeds a sampler's next step."""
    trail: Array | None = None
    """The last few plain steps, from which the next extrapolation is made."""
    draws: Parameters | None = None
    """A sampler's so far, each as draws x (chains * K) x ..."""
    stretch: int = 1
    """How many times longer, and more thinly kept, a sampler's run has become in order to mix."""


class Conclusion(NamedTuple):
    """What an algorithm makes of its last state."""

    parameters: Parameters
    kept: Array
    """Each component's index in that state, before those that hold no row were dropped."""
    log_likelihood: float = nan
    """At the parameters, if it is known without another pass."""
    variables: Parameters | None = None
    """A posterior from which `intervals` can be drawn later."""
    draws: Parameters | None = None
    predictive: Parameters | None = None
    posterior: dict[str, Array] | None = None
    trouble: str | None = None
    """Why the result should not be trusted."""
    longer: State | None = None
    """A state to go on from, if the run should not end yet."""


@dataclass
class Algorithm(ABC):
    """Stateless: the loop is not its own, so any algorithm can be checkpointed and resumed."""

    max_iter: Whole | Literal["auto"] = "auto"
    """`auto` is 1,000, and more for as long as the gains matter."""
    tol: NonNegative | Literal["auto"] = "auto"
    """Stop when the objective changes by less per row; 0 runs exactly `max_iter` iterations.
    `auto` is 1e-10, or sooner if a slow fit has far less left to gain than its sampling error."""
    accelerate: bool = True
    """False gives the textbook iteration."""
    batch_size: Count | None = field(default=None, kw_only=True)
    """Update from so many random rows at a time, and pass over all of them only at both ends."""

    bayesian: ClassVar[bool] = False
    objective_name: ClassVar[str] = "log-likelihood"

    @property
    def tolerance(self) -> float:
        """`tol` as a number."""
        return 1e-10 if self.tol == "auto" else self.tol

    @property
    def usual_iterations(self) -> int:
        """`max_iter` as a number."""
        return 1000 if self.max_iter == "auto" else self.max_iter

    @property
    def warm_up(self) -> int:
        """How many iterations come before the objective is the final one. They are plain steps."""
        return 0

    @property
    def penalises(self) -> bool:
        """Whether `evaluate` uses the family's `penalised`. Otherwise nothing can be shrunk."""
        return False

    @abstractmethod
    def update(
        self, problem: Problem, statistics: Array, previous: Parameters | None
    ) -> Parameters:
        """New variables from the statistics of a pass."""

    @abstractmethod
    def evaluate(self, problem: Problem, variables: Parameters) -> State:
        """A pass over the rows at these variables."""

    def parameters(self, problem: Problem, variables: Parameters) -> Parameters:
        """The model to report: `weights` and the family's parameters."""
        return variables

    def start(self, problem: Problem, parameters: Parameters) -> State:
        """The state at given parameters."""
        return self.evaluate(problem, parameters)

    def restart(self, problem: Problem, statistics: Array) -> State:
        """The state that follows from statistics made some other way."""
        return self.evaluate(problem, self.update(problem, statistics, None))

    def step(self, problem: Problem, state: State) -> State:
        return self.evaluate(problem, self.update(problem, state.statistics, state.variables))

    def done(self, problem: Problem, state: State, gain: float, previous_gain: float) -> bool:
        """Two small gains in a row, shrinking so fast that all the rest would be small too.

        On a plateau the gains are small but do not shrink. In float32 they may never be small, as
        rounding sends the fit round a cycle; two steps that get nowhere end that.
        """
        tolerance, size = self.tolerance * problem.rows.total_weight, abs(state.objective)
        if not tolerance:
            return False
        if gain + previous_gain <= 0 and abs(gain) + abs(previous_gain) < ROUNDING * size:
            return True
        if not previous_gain < tolerance:
            return False
        rate = gain / previous_gain if previous_gain > 0 else 0.0
        return gain <= 1e-14 * size or gain < tolerance * (1 - rate)

    def conclude(self, problem: Problem, state: State) -> Conclusion:
        family, whole = problem.family, self.parameters(problem, state.variables)
        kept = family.occupied(state.statistics[:, 0], 0 if problem.keeps_size else problem.one_row)
        return Conclusion(family.keeping(whole, kept), kept)

    def intervals(
        self, problem: Problem, variables: Parameters, kept: Array, seed: int
    ) -> dict[str, Array] | None:
        """The columns of `posterior.csv`, from a conclusion's variables and no rows."""
        return None


@dataclass
class Sampler(Algorithm):
    """Draws from a posterior. It starts from optima that another algorithm finds, and its
    objective is only watched.
    """

    bayesian = True

    @property
    @abstractmethod
    def pilots(self) -> tuple[Algorithm, int]:
        """That algorithm, and how many of its fits are wanted."""

    @abstractmethod
    def disperse(self, problem: Problem, fits: list[Parameters], size: int, seed: int) -> State:
        """The first state of chains of `size` components."""
