"""The one loop that fits a model, for the command line and for `Mixture` alike."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite, nan
from typing import NamedTuple

import numpy as np

from mixpipe.algorithms import EM
from mixpipe.algorithms.starts import Starts
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.model import Model
from mixpipe.plan import Plan
from mixpipe.search.climbing import ROUGH, Climb, collapsed, has_settled
from mixpipe.search.exploration import Choice, explore, opened, scout_rows
from mixpipe.search.moves import improve, separate_twins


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


Watcher = Callable[[Progress], object]


def ignore(_: object) -> None:
    pass


def fit(
    data: Data,
    plan: Plan,
    watch: Watcher = ignore,
    resume: Checkpoint | None = None,
    report: Callable[[str], object] = ignore,
) -> Fit:
    """`watch` is shown each iteration; `report` is told what is being tried before they begin."""
    if (plan.size or 1) > max(data.n_rows, data.total_weight):
        raise MixpipeError(
            f"n_components={plan.size} is more than the rows (n_samples={data.n_rows})."
        )
    n_weighted = data.n_rows if data.weights is None else np.count_nonzero(data.weights)
    if (plan.size is None or plan.algorithm.bayesian) and data.total_weight < 0.2 * n_weighted:
        raise MixpipeError(
            f"Weights count rows, and these make {n_weighted:,} rows count as "
            f"{data.total_weight:.3g}, which would mislead the choice of a model. "
            "Scale them to average 1."
        )
    with np.errstate(all="ignore"):  # Bad cells are named just below.
        family = plan.family.bind(data)
    variants = family.variants(plan.algorithm.bayesian)
    named_start = isinstance(plan.init, str)
    exploring = plan.size is None or len(variants) > 1 or (plan.search and named_start)

    scout = rows = data
    if exploring and named_start:
        for first_row, block in data.blocks():
            family.check_rows(block, first_row)
        limit = scout_rows(data, list(variants.values())[-1], plan)
        scout = data.thin(limit, plan.seed).distinct()
        if data.n_rows <= limit:  # Then the order of the rows cannot change a digit.
            rows = scout
    searching = plan.search and rows is scout

    choice, found = resume.choice if resume else Choice(next(iter(variants))), None
    if exploring and not resume:
        choice, found = explore(scout, variants, plan, rows is not scout, report)
    with opened(rows, variants[choice.variant], plan, scout) as starts:
        if resume:
            checkpoint = resume
        elif found and found.starts.data is rows:
            *past, checkpoint = _retrace(found, choice, plan)
            for earlier in past:
                watch(Progress(earlier, starts.problem, plan.algorithm))
        elif found:
            checkpoint = Checkpoint(choice, _carried_over(found, starts, plan.size is None))
        else:
            state = starts.make(plan.init, plan.size or 1, np.random.default_rng(plan.seed))
            checkpoint = Checkpoint(choice, state)
        while True:
            if not isfinite(checkpoint.state.objective):
                raise MixpipeError(
                    f"The {plan.algorithm.objective_name} is not finite at iteration "
                    f"{checkpoint.iteration}: the {type(family).__name__} family gives some row "
                    "no density."
                )
            watch(Progress(checkpoint, starts.problem, plan.algorithm))
            if checkpoint.converged or checkpoint.iteration >= plan.algorithm.max_iter:
                return _conclude(starts, plan, checkpoint, data)
            checkpoint = _advance(starts, plan.seed, searching, checkpoint)


def _carried_over(climb: Climb, starts: Starts, prune: bool) -> State:
    """A fit to a sample, as a start on all the rows."""
    model = Model(
        starts.problem.family, climb.algorithm.parameters(climb.problem, climb.state.variables)
    )
    if prune:
        model = model.keeping(
            model.occupied(climb.state.statistics[:, 0], climb.starts.data.one_row)
        )
    return starts.algorithm.start(starts.problem, model.parameters)


def _retrace(climb: Climb, choice: Choice, plan: Plan) -> list[Checkpoint]:
    """The winner's path as the run's first iterations, with room left for the run to finish."""
    checkpoints, moves = [], []
    for iteration, (state, move) in enumerate(climb.path()[-1 - plan.algorithm.max_iter // 2 :]):
        if move and iteration:
            moves.append((iteration, move))
        checkpoints.append(Checkpoint(choice, state, iteration, moves=tuple(moves), past=True))
    searched_at = climb.state.objective if choice.table else -inf
    checkpoints[-1] = checkpoints[-1]._replace(searched_at=searched_at, past=False)
    return checkpoints


def _advance(starts: Starts, seed: int, searching: bool, at: Checkpoint) -> Checkpoint:
    """One iteration, which is a move where the climb has slowed and one helps."""
    algorithm, total = starts.algorithm, starts.problem.rows.total_weight
    state, iteration = algorithm.advance(starts.problem, at.state), at.iteration + 1
    gain, searched_at, better = state.objective - at.state.objective, at.searched_at, None
    if not algorithm.tol:
        return at._replace(state=state, iteration=iteration, gain=gain)
    converged = has_settled(gain, at.gain, algorithm.tol * total, state.objective)
    slowed = converged or gain < ROUGH * total
    if searching and slowed and state.objective > searched_at + 100 * ROUGH * total:
        better, searched_at = (
            improve(starts, state, np.random.default_rng([seed, iteration])),
            state.objective,
        )
    if converged and not better:
        better = separate_twins(starts, state, [seed, iteration])
    if better:
        return Checkpoint(
            at.choice, better.state, iteration, moves=(*at.moves, (iteration, better.move))
        )
    return Checkpoint(at.choice, state, iteration, gain, converged, at.moves, searched_at)


def _conclude(starts: Starts, plan: Plan, at: Checkpoint, data: Data) -> Fit:
    """Drop the components that hold no row, measure what is left, and say what was amiss."""
    problem, algorithm, state = starts.problem, plan.algorithm, at.state
    family = problem.family
    whole = Model(family, algorithm.parameters(problem, state.variables), plan.backend)
    kept = whole.occupied(state.statistics[:, 0], data.one_row)
    model, log_likelihood = whole.keeping(kept), state.objective
    if model is not whole or not _is_likelihood(algorithm):
        log_likelihood = EM().evaluate(problem, model.parameters).objective

    warnings = [*at.choice.notes, *family.notes(data, model.parameters)]
    if model is not whole and not algorithm.bayesian:  # Which is meant to empty components.
        emptied = whole.n_components - model.n_components
        warnings.append(
            f"{emptied} of {whole.n_components} components held no rows and were dropped."
        )
    if any(name == "restart" for _, name in at.moves):
        warnings.append("A component held no rows, and was restarted.")
    if n_collapsed := len(collapsed(starts, state)):
        warnings.append(
            f"{n_collapsed} of {model.n_components} components collapsed onto tied values or too "
            "few rows, so the likelihood means little. Try fewer or simpler components."
        )
    if not at.converged and algorithm.tol:
        warnings.append(f"Not converged after {at.iteration} iterations; raise algorithm.max_iter.")
    outcome = log_likelihood, state.objective, at.iteration, at.converged
    return Fit(model, *outcome, kept, warnings, at.choice.table)


def provisional(progress: Progress) -> Fit:
    """An unfinished fit, as far as it is known without another pass over the rows."""
    model = Model(progress.problem.family, progress.parameters)
    log_likelihood = progress.objective if _is_likelihood(progress.algorithm) else nan
    outcome = log_likelihood, progress.objective, progress.iteration, False
    kept, table = np.arange(model.n_components), progress.checkpoint.choice.table
    return Fit(model, *outcome, kept, ["The run has not finished."], table)


def _is_likelihood(algorithm: Algorithm) -> bool:
    return type(algorithm).evaluate is EM.evaluate
