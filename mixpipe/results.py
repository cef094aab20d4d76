"""What a fit shows as it goes, what it continues from, and what it ends with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, nan
from typing import NamedTuple

import numpy as np

from mixpipe.algorithms import EM
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Numbers, Parameters
from mixpipe.model import Model


class Choice(NamedTuple):
    """The outcome of exploring."""

    variant: str
    table: dict[str, Array] | None = None
    """The columns of `selection.csv`, where there was more than one model to choose from."""
    notes: tuple[str, ...] = ()


class Checkpoint(NamedTuple):
    """A place from which a fit continues exactly as it would have."""

    choice: Choice
    state: State
    iteration: int = 0
    gain: float = inf
    converged: bool = False
    moves: tuple[tuple[int, str], ...] = ()
    """The iteration and the name of each move so far."""
    searched_at: float = -inf
    """The objective at which no move was found to help."""
    past: bool = False
    """Shown for the record only: the search has already gone beyond it."""
    draws: Parameters | None = None
    """A sampler's draws so far, each as draws x (chains * K) x ..."""
    stretch: int = 1
    """How many times longer, and more thinly kept, its run has become in order to mix."""
    best: float = -inf
    """The highest objective since the last move, where the objective is exact."""


class Progress(NamedTuple):
    """What a watcher is shown at the start and after every iteration."""

    checkpoint: Checkpoint
    problem: Problem
    algorithm: Algorithm

    @property
    def iteration(self) -> int:
        return self.checkpoint.iteration

    @property
    def objective(self) -> float:
        return self.checkpoint.state.objective

    @property
    def objective_name(self) -> str:
        return self.algorithm.objective_name

    @property
    def parameters(self) -> Parameters:
        return self.algorithm.parameters(self.problem, self.checkpoint.state.variables)


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome. All of it describes `model`."""

    model: Model
    log_likelihood: float
    objective: float
    n_iter: int
    converged: bool
    kept: Array
    """Each component's place in the last iteration, before emptied ones were dropped."""
    warnings: list[str]
    selection: dict[str, Array] | None = None
    draws: Parameters | None = None
    """Chains x draws x K x ..., relabelled: from a sampler or a bootstrap."""
    posterior: dict[str, Array] | None = None
    """The columns of `posterior.csv`, from those draws."""
    variables: Parameters | None = None
    """A variational posterior, from which such a table can be drawn when it is wanted."""
    statistics: Array | None = None
    """Those of all the rows so far, to which more can be added."""
    collapsed: bool = False
    """Whether a component is a spike on tied values or too few rows, which inflates the fit."""
    influence: Array | None = None
    """K x 2: the share of each component that its two heaviest rows hold, or 0 if it is small."""

    @property
    def status(self) -> str:
        return "converged" if self.converged else "max_iter"

    def with_parameter(self, name: str, value: Numbers) -> "Fit":
        """A model set by hand, of which the old outcome says nothing."""
        family, parameters = self.model.family, self.model.parameters
        if name in family.fixes:
            raise MixpipeError(f"{name} is held by family.fixed. Change that, and fit again.")
        given = family.given({name: value}, parameters, "model")
        model = Model(family, parameters | given, self.model.backend)
        kept, warnings = np.arange(model.n_components), ["Parameters were set by hand."]
        # The other parameters may still show the rows that they showed.
        return Fit(model, nan, nan, 0, False, kept, warnings, influence=self.influence)

    def without_dropped(self) -> "Fit":
        """A dropped component's moments are those of its nearest row, however little it holds of
        it. Here it keeps its count, and otherwise copies the heaviest component.
        """
        if self.statistics is None or len(self.kept) == len(self.statistics):
            return self
        counts = self.statistics[:, 0]
        sources = np.full(len(counts), counts.argmax())
        sources[self.kept] = self.kept
        statistics = self.statistics[sources]
        for k in np.setdiff1d(np.arange(len(counts)), self.kept):
            statistics[k] = self.model.family.scaled(statistics[[k]], counts[k] / counts.max())[0]
        variables = self.variables and {
            name: values if name == "counts" else values[sources]
            for name, values in self.variables.items()
        }
        return replace(self, statistics=statistics, variables=variables)


Watcher = Callable[[Progress], object]


def ignore(_: object) -> None:
    pass


def provisional(progress: Progress) -> Fit:
    """An unfinished fit, as far as it is known without another pass over the rows."""
    model = Model(progress.problem.family, progress.parameters)
    log_likelihood = progress.objective if is_likelihood(progress.algorithm) else nan
    outcome = log_likelihood, progress.objective, progress.iteration, False
    kept, table = np.arange(model.n_components), progress.checkpoint.choice.table
    return Fit(model, *outcome, kept, ["The run has not finished."], table)


def is_likelihood(algorithm: Algorithm) -> bool:
    return type(algorithm).evaluate is EM.evaluate
