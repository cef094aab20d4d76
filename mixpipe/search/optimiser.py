"""The loop that takes an algorithm to the best optimum it can find."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isfinite

import numpy as np

from mixpipe.algorithms import EM, VBEM
from mixpipe.algorithms.starts import Starts
from mixpipe.algorithms.stochastic import stochastic_round
from mixpipe.core.algorithm import Algorithm, State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.model import Model
from mixpipe.plan import Plan
from mixpipe.results import Checkpoint, Choice, Fit, Progress, Watcher, ignore, is_likelihood
from mixpipe.search.climbing import ROUGH, Climb, collapsed, has_fallen, has_settled
from mixpipe.search.exploration import explore, opened, scout_rows
from mixpipe.search.influence import heaviest_rows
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
        family = list(variants.values())[-1]
        limit = scout_rows(data, family, plan)
        scout = data.thin(limit, plan.seed)
        # Where the fit goes on to all the rows, the backend finds any bad cell that a sample lacks.
        if data.n_rows <= limit or not _is_sound(family, scout):
            data.source.fold(lambda at, piece: family.check_rows(piece.rows, at), lambda *_: None)
        scout = scout.distinct()
        if data.n_rows <= limit and not _is_batched(plan.algorithm, data):
            rows = scout  # Then the order of the rows cannot change a digit.
    searching = plan.search and rows is scout and not _is_batched(plan.algorithm, data)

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


def _is_sound(family: Family, sample: Data) -> bool:
    try:
        family.check_rows(sample.rows)
    except MixpipeError:
        return False
    return True


def _is_batched(algorithm: Algorithm, data: Data) -> bool:
    return (algorithm.batch_size or inf) < data.n_rows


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
    checkpoints[-1] = checkpoints[-1]._replace(searched_at=searched_at, past=False, best=climb.best)
    return checkpoints


def _advance(starts: Starts, seed: int, searching: bool, at: Checkpoint) -> Checkpoint:
    """One iteration, which is a move where the climb has slowed and one helps."""
    algorithm, problem, iteration = starts.algorithm, starts.problem, at.iteration + 1
    total, batched = problem.rows.total_weight, _is_batched(algorithm, starts.data)
    if batched:
        state = stochastic_round(algorithm, problem, starts.data, at.state, iteration, seed)
    else:
        state = algorithm.advance(problem, at.state)
    gain, searched_at, better = state.objective - at.state.objective, at.searched_at, None
    tolerance = algorithm.tol * total
    best = max(at.best, at.state.objective, state.objective)
    fallen = has_fallen(state.objective, best, total)
    # A batch's objective is an estimate, and a given start may be a spike below the variance floor.
    if batched or (fallen and not at.iteration and collapsed(starts, at.state)):
        best, fallen = -inf, False
    settled = bool(tolerance) and has_settled(gain, at.gain, tolerance, state.objective)
    converged = settled and not fallen
    if batched and (converged or iteration == algorithm.max_iter):  # The result is no estimate.
        state = algorithm.step(problem, algorithm.evaluate(problem, state.variables))
    if not tolerance:
        return at._replace(state=state, iteration=iteration, gain=gain, best=best)
    slowed = converged or (gain < ROUGH * total and not fallen)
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
    return Checkpoint(
        at.choice, state, iteration, gain, converged, at.moves, searched_at, best=best
    )


def measure(starts: Starts, plan: Plan, state: State, one_row: float) -> Fit:
    """The state's model, without the components that hold no row."""
    problem, algorithm = starts.problem, plan.algorithm
    whole = Model(problem.family, algorithm.parameters(problem, state.variables), plan.backend)
    kept = problem.family.occupied(state.statistics[:, 0], one_row)
    model, log_likelihood = whole.keeping(kept), state.objective
    if model is not whole or not is_likelihood(algorithm):
        log_likelihood = EM().evaluate(problem, model.parameters).objective
    variables = state.variables if isinstance(algorithm, VBEM) else None
    outcome = log_likelihood, state.objective, 0, False, kept
    return Fit(model, *outcome, [], variables=variables, statistics=state.statistics)


def _conclude(starts: Starts, plan: Plan, at: Checkpoint, data: Data) -> Fit:
    """Measure the result, and say what was amiss."""
    algorithm, state, size = plan.algorithm, at.state, len(at.state.statistics)
    result = measure(starts, plan, state, data.one_row)
    model = result.model
    warnings = [*at.choice.notes, *model.family.notes(data, model.parameters)]
    if model.n_components < size and not algorithm.bayesian:  # Which is meant to empty some.
        emptied = size - model.n_components
        warnings.append(f"{emptied} of {size} components held no rows and were dropped.")
    if any(name == "restart" for _, name in at.moves):
        warnings.append("A component held no rows, and was restarted.")
    if n_collapsed := len(collapsed(starts, state)):
        warnings.append(
            f"{n_collapsed} of {model.n_components} components collapsed onto tied values or too "
            "few rows, so the likelihood means little. Try fewer or simpler components."
        )
    if has_fallen(state.objective, at.best, starts.problem.rows.total_weight):
        warnings.append(
            f"Not converged: the {algorithm.objective_name} fell by "
            f"{at.best - state.objective:.3g} from its best. The update of the "
            f"{type(algorithm).__name__} algorithm or the {type(model.family).__name__} family "
            "does not maximise it."
        )
    elif not at.converged and algorithm.tol:
        warnings.append(f"Not converged after {at.iteration} iterations; raise algorithm.max_iter.")
    return replace(
        result,
        n_iter=at.iteration,
        converged=at.converged,
        warnings=warnings,
        selection=at.choice.table,
        collapsed=n_collapsed > 0,
        influence=heaviest_rows(model, data, state.statistics[result.kept, 0]),
    )
