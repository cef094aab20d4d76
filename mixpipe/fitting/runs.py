"""Advancing a run, and racing several: short runs choose the start (Biernacki and others 2003)."""

from collections.abc import Callable, Iterable
from math import inf, isfinite, sqrt

from mixpipe.algorithms.acceleration import accelerated
from mixpipe.algorithms.stochastic import stochastic_round
from mixpipe.core.algorithm import ROUNDING, Algorithm, Sampler, State
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.fitting.results import Frame, Run
from mixpipe.fitting.task import Task, is_batched

ROUGH = 2e-5
"""A gain per row that is small enough to compare fits at."""
_PATIENCE = 10  # How many of its last gains a run may be behind its goal.
_PATH_BYTES = 2**20
_LAP, _PLAIN_LAP = 50, 500  # Iterations to judge a pace by. Single gains vary a hundredfold.
_NEGLIGIBLE = 0.01  # As a share of the objective's sampling error.


def iterate(
    task: Task,
    run: Run,
    enough: Callable[[Run], bool],
    then: Callable[[Run], Run] | None = None,
    final: bool = False,
) -> Run:
    """Advance until it has converged or had `enough`, passing each iteration through `then`."""

    def step(run: Run) -> Run | None:
        if final and not isfinite(run.state.objective):
            raise MixpipeError(
                f"The {task.algorithm.objective_name} is not finite at iteration {run.iteration}: "
                f"the {type(task.problem.family.family).__name__} family gives some row no density."
            )
        task.monitor.show(task, run, final)
        if run.converged or enough(run):
            return None
        following = _advanced(task, run, final)
        return then(following) if then else following

    return task.loop(run, step, run.iteration)


def _advanced(task: Task, run: Run, final: bool) -> Run:
    algorithm, before, iteration = task.algorithm, run.state, run.iteration + 1
    problem = task.at(iteration + run.skipped)
    warm = problem.iteration > algorithm.warm_up
    batched = final and is_batched(algorithm, task.data)
    if batched:
        state = stochastic_round(algorithm, problem, task.data, before, task.loop.seed)
    elif algorithm.accelerate and warm:
        state = accelerated(algorithm, problem, before)
    else:
        state = algorithm.step(problem, before)
    gain = state.objective - before.objective if warm else inf
    best = max(run.best, before.objective, state.objective)
    if batched or not warm or isinstance(algorithm, Sampler):
        best = -inf
    elif not run.iteration and best > state.objective and task.collapsed(before):
        best = -inf  # A given start may be a spike below the variance floor.
    milestone, stalled = run.milestone, run.stalled
    lap = _LAP if algorithm.accelerate else _PLAIN_LAP
    if warm and algorithm.tol and not iteration % lap:
        # What is left is taken for the gain of as many laps again, at the pace of the last.
        left = (state.objective - milestone) * iteration / lap
        milestone, stalled = state.objective, not left > _NEGLIGIBLE * _sampling_error(task, state)
    converged = warm and algorithm.done(problem, state, gain, run.gain)
    converged = converged or (stalled and algorithm.tol == "auto")
    converged = converged and not has_fallen(task, state, best)
    path, move = (run.path, "") if final else _path_through(run)
    kept = run.searched_at, run.moves, path, move, run.abandoned
    run = Run(state, iteration, run.skipped, gain, converged, best, *kept, milestone, stalled)
    if batched and (converged or is_spent(algorithm, run)):  # The result is no estimate.
        state = algorithm.step(problem, algorithm.evaluate(problem, state.variables))
        return run._replace(state=state)
    return run


def _sampling_error(task: Task, state: State) -> float:
    """Fitting P parameters to a sample's noise gains half a chi-squared of P degrees of freedom
    (Wilks 1938). This is its standard deviation.
    """
    return sqrt(task.problem.family.count_parameters(task.parameters(state)) / 2)


def is_spent(algorithm: Algorithm, run: Run) -> bool:
    """Whether it has had its iterations. Unless the user set their number, progress earns more."""
    goes_on = algorithm.max_iter == "auto" and algorithm.tol and not run.stalled
    return run.iteration >= algorithm.usual_iterations and not goes_on


def _path_through(run: Run) -> tuple[tuple[Frame, ...], str]:
    """Its path with its present state, if that is the highest yet; and the move still to show."""
    state = run.state
    if run.path and state.objective <= run.path[-1].objective:
        return run.path, run.move
    room = 1 + _PATH_BYTES // state.statistics.nbytes
    return (*run.path[-room:], Frame(state.variables, state.objective, run.move)), ""


def has_fallen(task: Task, state: State, best: float) -> bool:
    """Whether it stands below its best by more than rounding, which no sound algorithm does."""
    return best - state.objective > ROUNDING * max(abs(best), task.problem.rows.total_weight)


def branched(task: Task, parent: Run, statistics: Array, move: str = "") -> Run:
    """A run from statistics made from another's. After a named move, it keeps the path."""
    skipped = parent.skipped + parent.iteration
    state = task.algorithm.restart(task.at(skipped), statistics)
    return Run(state, skipped=skipped, path=_path_through(parent)[0] if move else (), move=move)


def stride(task: Task) -> int:
    """How many iterations make about the progress of an accelerated one."""
    return 1 if task.algorithm.accelerate else 3


def roughly(task: Task, run: Run, most_steps: int, goal: float = -inf) -> Run:
    """Until the gains are rough, or too small ever to reach the goal, or the steps run out."""
    rough, length = ROUGH * task.problem.rows.total_weight, stride(task)
    last = max(run.iteration, task.algorithm.warm_up - run.skipped) + most_steps * length

    def enough(run: Run) -> bool:
        needed = max(rough, (goal - run.state.objective) / _PATIENCE)
        return run.iteration >= last or not run.gain * length > needed

    return iterate(task, run, enough)


def ranked(task: Task, runs: Iterable[Run], tie: float = ROUGH) -> list[Run]:
    """Sound fits first, then by merit. In a near tie, the earlier wins."""
    runs = list(runs)
    if len(runs) < 2:
        return runs
    best, grain = max(task.merit(run.state) for run in runs), tie * task.problem.rows.total_weight
    return sorted(
        runs,
        key=lambda run: (len(task.collapsed(run.state)), (best - task.merit(run.state)) // grain),
    )


def race(task: Task, runs: list[Run], most_steps: int, goal: float = -inf) -> Run:
    """Run them all a little and drop the worse half, again and again."""
    n_runs = len(runs)

    def heat(runs: list[Run], number: int) -> list[Run]:
        n_left = n_runs >> number
        ahead = ranked(task, [roughly(task, run, 2 + 2 * number, goal) for run in runs[:n_left]])
        return ahead + runs[n_left:]

    runs = task.loop.fold(range(n_runs.bit_length() - 1), runs, heat)
    for index, run in enumerate(runs):
        runs = [*runs[:index], run := roughly(task, run, most_steps, goal), *runs[index + 1 :]]
        if not task.collapsed(run.state):
            return run
    return ranked(task, runs)[0]
