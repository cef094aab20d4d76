"""The loop that takes an algorithm to the best optimum it can find."""

from collections.abc import Callable
from math import inf, isfinite

import numpy as np

from mixpipe.algorithms import EM, VBEM
from mixpipe.algorithms.starts import Starts
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.model import Model
from mixpipe.plan import Plan
from mixpipe.results import Checkpoint, Fit, Progress, Watcher, ignore, is_likelihood
from mixpipe.search.climbing import ROUGH, Climb, collapsed, has_settled
from mixpipe.search.exploration import Choice, explore, opened, scout_rows
from mixpipe.search.moves import improve, separate_twins


def optimise(
    data: Data,
    variants: dict[str, Family],
    plan: Plan,
    watch: Watcher = ignore,
    resume: Checkpoint | None = None,
    report: Callable[[str], object] = ignore,
) -> Fit:
    named_start = isinstance(plan.init, str)
    exploring = plan.size is None or len(variants) > 1 or (plan.search and named_start)

    scout = rows = data
    if exploring and named_start:
        check_rows = next(iter(variants.values())).check_rows
        data.source.fold(
            lambda first_row, piece: check_rows(piece.rows, first_row), lambda *_: None
        )
        limit = scout_rows(data, list(variants.values())[-1], plan)
        scout = data.thin(limit, plan.seed).distinct()
        if data.n_rows <= limit:  # Then the order of the rows cannot change a digit.
            rows = scout
    searching = plan.search and rows is scout

    choice, found = resume.choice if resume else Choice(next(iter(variants))), None
    if exploring and not resume:
        choice, found = explore(scout, variants, plan.for_samples, rows is not scout, report)
    with opened(rows, variants[choice.variant], plan, scout) as starts:
        if resume:
            checkpoint = resume
        elif found and found.starts.data is rows:
            *past, checkpoint = _retrace(found, choice, plan)
            for earlier in past:
                watch(Progress(earlier, starts.problem, plan.algorithm))
        elif found:  # It was fitted to a sample, and now starts on all the rows.
            parameters = found.model(prune=plan.size is None).parameters
            checkpoint = Checkpoint(choice, plan.algorithm.start(starts.problem, parameters))
        else:
            state = starts.make(plan.init, plan.size or 1, np.random.default_rng(plan.seed))
            checkpoint = Checkpoint(choice, state)
        while True:
            require_finite(starts, checkpoint)
            watch(Progress(checkpoint, starts.problem, plan.algorithm))
            if checkpoint.converged or checkpoint.iteration >= plan.algorithm.max_iter:
                return _conclude(starts, plan, checkpoint, data)
            checkpoint = _advance(starts, plan.seed, searching, checkpoint)


def require_finite(starts: Starts, at: Checkpoint) -> None:
    if not isfinite(at.state.objective):
        raise MixpipeError(
            f"The {starts.algorithm.objective_name} is not finite at iteration {at.iteration}: "
            f"the {type(starts.problem.family).__name__} family gives some row no density."
        )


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
    kept = family.occupied(state.statistics[:, 0], data.one_row)
    model, log_likelihood = whole.keeping(kept), state.objective
    if model is not whole or not is_likelihood(algorithm):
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
    variables = state.variables if isinstance(algorithm, VBEM) else None
    return Fit(model, *outcome, kept, warnings, at.choice.table, variables=variables)
