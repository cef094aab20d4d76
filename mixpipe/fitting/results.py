"""What a fit shows as it goes, what it continues from, and what it ends with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, nan
from typing import NamedTuple

import numpy as np

from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Weighting
from mixpipe.core.errors import MixpipeError
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Numbers, Parameters
from mixpipe.fitting.loop import Call
from mixpipe.fitting.model import Model


class Frame(NamedTuple):
    """An earlier iteration, kept for the trace in case its run wins."""

    variables: Parameters
    objective: float
    move: str
    """The one that led to it, if any."""


class Run(NamedTuple):
    """An algorithm's course from one start."""

    state: State
    iteration: int = 0
    skipped: int = 0
    """Earlier iterations that the trace leaves out, and that the algorithm still counts."""
    gain: float = inf
    converged: bool = False
    best: float = -inf
    """The highest objective since the last move, where the objective should only rise."""
    searched_at: float = -inf
    """The objective at which no move was found to help."""
    moves: tuple[tuple[int, str], ...] = ()
    """The iteration and the name of each move so far."""
    path: tuple[Frame, ...] = ()
    move: str = ""
    """The last move, until the path has risen enough to show it."""
    abandoned: tuple[float, ...] = ()
    """The objectives of the collapsed fits that it has left for lower ones."""
    milestone: float = -inf
    """The objective at the end of the last lap of iterations."""
    stalled: bool = False
    """Whether that lap gained too little to matter."""


class Start(NamedTuple):
    """Where a run on some of the rows ended, and one on all of them begins."""

    parameters: Parameters
    skipped: int


class Choice(NamedTuple):
    """The outcome of the search."""

    variant: str
    table: dict[str, Array] | None = None
    """The columns of `selection.csv`, where there was more than one model to choose from."""
    notes: tuple[str, ...] = ()
    owners: Array | None = None
    """The class of each component, where the classes have several."""


class Checkpoint(NamedTuple):
    """From here a fit continues exactly as it would have."""

    choice: Choice | None = None
    run: Run | None = None
    """The final run. Neither is set until the search has ended."""
    position: Call | None = None
    """Within the search, a move or the bootstrap."""


def objective_name(algorithm: Algorithm, family: Specification) -> str:
    name = algorithm.objective_name
    is_likelihood = name == Algorithm.objective_name and not algorithm.bayesian
    return f"penalised {name}" if is_likelihood and family.regularised else name


class Progress(NamedTuple):
    """What a watcher is shown at the start of every run, and after each of its iterations."""

    stage: str
    """What is being done, in words."""
    final: bool
    """Whether this is the run that is reported, and not a candidate's or a refit."""
    run: Run
    problem: Problem
    algorithm: Algorithm
    checkpoint: Checkpoint | None
    """None for an iteration that the search took earlier, and that is shown for the record."""

    @property
    def iteration(self) -> int:
        return self.run.iteration

    @property
    def objective(self) -> float:
        return self.run.state.objective

    @property
    def objective_name(self) -> str:
        return objective_name(self.algorithm, self.problem.family)

    @property
    def parameters(self) -> Parameters:
        return self.algorithm.parameters(self.problem, self.run.state.variables)

    @property
    def n_components(self) -> int:
        return len(self.parameters["weights"])

    def __str__(self) -> str:
        warming = " (warm-up)" * (self.iteration + self.run.skipped < self.algorithm.warm_up)
        value = f"{self.objective_name} {self.objective:,.2f}"
        return f"{self.stage}: iteration {self.iteration:,}{warming}, {value}"


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome. All of it describes `model`."""

    model: Model
    log_likelihood: float
    objective: float
    n_iter: int
    converged: bool
    kept: Array
    """Each component's index in the last iteration, before emptied ones were dropped."""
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
    weighting: Weighting | None = None

    @property
    def status(self) -> str:
        return "converged" if self.converged else "max_iter"

    def with_parameter(self, name: str, value: Numbers) -> "Fit":
        """A model set by hand, of which the old outcome says nothing."""
        family, parameters = self.model.family, self.model.parameters
        if name in family.fixes:
            raise MixpipeError(f"{name} is held by family.fixed. Change that, and fit again.")
        given = family.given({name: value}, parameters, "model")
        model = Model(family, family.holding(parameters | given), self.model.backend)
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
    choice = progress.checkpoint and progress.checkpoint.choice
    outcome = nan, progress.objective, progress.iteration * progress.final, False
    kept, table = np.arange(model.n_components), choice.table if choice else None
    return Fit(model, *outcome, kept, ["The run has not finished."], table)
