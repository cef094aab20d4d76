"""The one loop that fits a model, for the command line and for `Mixture` alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from mixpipe.algorithms import EM
from mixpipe.algorithms.starts import NAMED_STARTS, first_state, pooled
from mixpipe.backends import CPU
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.backend import Backend
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.family import Family
from mixpipe.core.options import Configurable, checked, checked_options
from mixpipe.core.types import Array, Parameters, Whole
from mixpipe.families import Auto
from mixpipe.model import Model

MAX_COMPONENTS = 10_000


@dataclass
class Plan:
    """What to fit, and how. Making one checks all that can be checked without the data."""

    family: Family = field(default_factory=Auto)
    algorithm: Algorithm = field(default_factory=EM)
    n_components: int = 3
    init: Any = "auto"
    backend: Backend = field(default_factory=CPU)
    seed: int = 0

    def __post_init__(self) -> None:
        for kind, method in (("family", "bind"), ("algorithm", "step"), ("backend", "open")):
            plugin = getattr(self, kind)
            if isinstance(plugin, type) or not hasattr(plugin, method):
                raise MixpipeError(f"{kind} must be a name or an instance, not {plugin!r}.")
            if isinstance(plugin, Configurable):
                checked_options(type(plugin), plugin.get_params(), kind)
        allowed = Annotated[int, Meta(ge=1, le=MAX_COMPONENTS)]
        self.n_components = checked("n_components", self.n_components, allowed)
        self.seed = checked("seed", self.seed, Whole)
        if isinstance(self.init, str) and self.init not in NAMED_STARTS:
            raise unknown("init", self.init, NAMED_STARTS)
        if self.algorithm.bayesian and not self.family.is_conjugate():
            raise MixpipeError(
                f"{type(self.algorithm).__name__} needs a conjugate prior, which the "
                f"{type(self.family).__name__} family lacks. Use algorithm=em."
            )


class Checkpoint(NamedTuple):
    """A place from which a fit continues exactly as it would have."""

    iteration: int
    state: State
    converged: bool = False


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


Watcher = Callable[[Progress], object]


def fit(
    data: Data, plan: Plan, watch: Watcher | None = None, resume: Checkpoint | None = None
) -> Fit:
    if plan.n_components > max(data.n_rows, data.total_weight):
        raise MixpipeError(
            f"n_components={plan.n_components} is more than the rows (n_samples={data.n_rows})."
        )
    algorithm = plan.algorithm
    with np.errstate(all="ignore"):  # Bad cells are named just below.
        family = plan.family.bind(data)
    with plan.backend.open(data, family, plan.n_components) as rows:
        problem = Problem(family, rows)
        if family.fixed:
            family.hold(pooled(problem, data.thin(2), plan.n_components))
        if algorithm.bayesian:
            problem = problem._replace(prior=family.prior(data.sample()))
        checkpoint = resume or Checkpoint(
            0, first_state(problem, algorithm, data, plan.n_components, plan.init, plan.seed)
        )
        while True:
            iteration, state, converged = checkpoint
            if not isfinite(state.objective):
                raise MixpipeError(
                    f"The {algorithm.objective_name} is {state.objective} at step {iteration}: "
                    f"the {type(family).__name__} family gives some row no finite density."
                )
            if watch:
                watch(Progress(checkpoint, problem, algorithm))
            if converged or iteration >= algorithm.max_iter:
                return _conclude(problem, plan, checkpoint, data)
            following = algorithm.step(problem, state)
            change = abs(following.objective - state.objective) / rows.total_weight
            checkpoint = Checkpoint(iteration + 1, following, change < algorithm.tol)


def _conclude(problem: Problem, plan: Plan, checkpoint: Checkpoint, data: Data) -> Fit:
    """Drop the components that hold no row, and measure what is left."""
    family, algorithm = problem.family, plan.algorithm
    iteration, state, converged = checkpoint
    parameters, warnings = algorithm.parameters(problem, state.variables), []
    one_row = min(1.0, data.total_weight / data.n_rows)
    counts = state.statistics[:, 0]
    kept = np.arange(len(counts)) if _all_pinned(family) else np.flatnonzero(counts >= one_row / 2)
    if len(kept) < len(counts):
        parameters = {name: values[kept] for name, values in parameters.items()}
        parameters["weights"] /= parameters["weights"].sum()
        if not algorithm.bayesian:  # Emptying components is what a Bayesian fit is meant to do.
            emptied = len(counts) - len(kept)
            warnings.append(f"{emptied} of {len(counts)} components held no rows and were dropped.")
    if not converged and algorithm.tol:
        warnings.append(f"Not converged after {iteration} iterations; raise algorithm.max_iter.")
    log_likelihood = state.objective
    if parameters is not state.variables or algorithm.objective_name != EM.objective_name:
        log_likelihood = EM().evaluate(problem, parameters).objective
    model = Model(family, parameters, plan.backend)
    return Fit(model, log_likelihood, state.objective, iteration, converged, kept, warnings)


def _all_pinned(family: Family) -> bool:
    """Whether the user fixed something about particular components, which then must stay."""
    return "weights" in family.held or any(
        (values != values[0]).any() for values in family.held.values()
    )


def provisional(progress: Progress) -> Fit:
    """An unfinished fit, as far as it is known without another pass over the rows."""
    model = Model(progress.problem.family, progress.parameters)
    is_likelihood = progress.objective_name == EM.objective_name
    log_likelihood = progress.objective if is_likelihood else float("nan")
    kept, warning = np.arange(model.n_components), "The run has not finished."
    return Fit(
        model, log_likelihood, progress.objective, progress.iteration, False, kept, [warning]
    )
