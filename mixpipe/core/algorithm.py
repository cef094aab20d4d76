"""The algorithm interface: how parameters are updated. An algorithm knows no family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from mixpipe.core.acceleration import accelerated
from mixpipe.core.backend import Rows
from mixpipe.core.family import Family, Prior
from mixpipe.core.options import Configurable
from mixpipe.core.types import Array, Count, NonNegative, Parameters, Whole


class Problem(NamedTuple):
    """What stays the same throughout a fit."""

    family: Family
    rows: Rows
    prior: Prior | None = None
    """Set for Bayesian algorithms."""


class State(NamedTuple):
    """All that is needed to continue."""

    variables: Parameters
    """The algorithm's own: parameters under EM, their posterior under VBEM."""
    statistics: Array
    """From a pass at those variables."""
    objective: float
    """At those variables, totalled over the rows."""
    reach: float = 4.0
    """How far the next accelerated step may leap, in plain steps."""
    key: int = 0
    """Seeds a sampler's next step."""
    trail: Array | None = None
    """The last few plain steps, from which the next leap is judged."""


@dataclass
class Algorithm(Configurable, ABC):
    """Stateless: the runner owns the loop, so any algorithm can be checkpointed and resumed."""

    max_iter: Whole = 1000
    tol: NonNegative = 1e-10
    """Stop when the objective changes by less per row; 0 runs exactly `max_iter` iterations."""
    accelerate: bool = True
    """False gives the textbook iteration."""
    batch_size: Count | None = field(default=None, kw_only=True)
    """Update from so many random rows at a time, and pass over all of them only at both ends."""

    bayesian: ClassVar[bool] = False
    objective_name: ClassVar[str] = "log-likelihood"

    @property
    def most_iterations(self) -> int:
        return self.max_iter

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

    def step(self, problem: Problem, state: State) -> State:
        return self.evaluate(problem, self.update(problem, state.statistics, state.variables))

    def advance(self, problem: Problem, state: State) -> State:
        """One iteration: a plain step, or an accelerated one."""
        return accelerated(self, problem, state) if self.accelerate else self.step(problem, state)

    def restart(self, problem: Problem, statistics: Array) -> State:
        """The state that follows from statistics made some other way."""
        return self.evaluate(problem, self.update(problem, statistics, None))
