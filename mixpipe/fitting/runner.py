"""The one way to fit a model, for the command line and for Python alike."""

from dataclasses import replace
from math import isnan

import numpy as np

from mixpipe.backends.threads import single_threaded_blas
from mixpipe.core.algorithm import Conclusion, Sampler, State
from mixpipe.core.data import Data
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.bootstrap import bootstrapped
from mixpipe.fitting.influence import heaviest_rows
from mixpipe.fitting.lrt import require_meaningful
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Checkpoint, Choice, Fit, Progress, Run, Start, Watcher, ignore
from mixpipe.fitting.runs import has_fallen
from mixpipe.fitting.search import Search
from mixpipe.fitting.specify import counted_rows, notes_on_rows, specify
from mixpipe.fitting.subclasses import choose_subclasses, with_owners
from mixpipe.fitting.task import Monitor, Task
from mixpipe.fitting.weighting import as_reported
from mixpipe.inference.identification import notes_on_identification

_NEGLIGIBLE_MODE = 5  # An optimum so many nats below the best has next to no posterior mass.


def fit(data: Data, plan: Plan, watch: Watcher = ignore, resume: Checkpoint | None = None) -> Fit:
    """`watch` is shown every iteration of every run, each with a checkpoint to `resume` from."""
    with plan.backend.hosting(data) as hosted, single_threaded_blas():
        data, monitor = counted_rows(hosted, plan), Monitor(plan.seed, watch, resume)
        if plan.lrt:
            require_meaningful(data)
        result = as_reported(fit_among(data, specify(data, plan), plan, monitor), data, plan)
        return bootstrapped(result, data, plan, monitor) if plan.bootstrap else result


def fit_among(data: Data, variants: dict[str, Specification], plan: Plan, monitor: Monitor) -> Fit:
    algorithm, run, choice = plan.algorithm, monitor.run, monitor.choice
    is_sampler = isinstance(algorithm, Sampler)
    search = Search(data, variants, plan, monitor, plain=is_sampler or plan.subclasses)
    found: Run | Start | None = None
    if choice is None:
        monitor.loop.begin("search")
        if isinstance(algorithm, Sampler):
            choice, fits = _pilot_fits(data, variants, plan, algorithm, monitor)
        else:
            choice, found = (
                choose_subclasses(data, variants, plan, monitor)
                if plan.subclasses
                else search.choose()
            )
    with search.opened(with_owners(variants, choice)[choice.variant]) as task:
        if run is None and isinstance(algorithm, Sampler):
            size = len(fits[0]["weights"]) if plan.subclasses or not plan.size else plan.size
            run = Run(algorithm.disperse(task.problem, fits, size, plan.seed))
        elif run is None:
            run, path = search.first_run(task, choice, found)
            for iteration, frame in enumerate(path):
                earlier = Run(
                    State(frame.variables, run.state.statistics, frame.objective), iteration
                )
                monitor.watch(Progress("fitting", True, earlier, task.problem, algorithm, None))
        monitor.choice = choice
        while True:
            monitor.loop.begin("fit")
            run = search.converge(task, run, final=True)
            conclusion = algorithm.conclude(task.at(run.iteration + run.skipped), run.state)
            if not conclusion.longer:
                return _reported(task, plan, choice, run, conclusion, data)
            run = run._replace(state=conclusion.longer, converged=False)


def _pilot_fits(
    data: Data, variants: dict[str, Specification], plan: Plan, sampler: Sampler, monitor: Monitor
) -> tuple[Choice, list[Parameters]]:
    """The best fit, then others from single starts, unless those are too poor to have any mass."""
    pilot, count = sampler.pilots
    # A posterior is a density as much as a set of groups, so no component is priced.
    plan = replace(
        plan, algorithm=pilot, criterion="bic" if plan.criterion == "auto" else plan.criterion
    )
    if plan.subclasses:
        choice, start = choose_subclasses(data, variants, plan, monitor)
        return choice, [start.parameters] * count
    choice, best, objective = Search(data, variants, plan, monitor).optimum()
    single = replace(plan, n_components=len(best["weights"]), search=False)
    fits, chosen = [best], {choice.variant: variants[choice.variant]}
    for chain in range(1, count if isinstance(plan.init, str) else 1):
        _, other, own = Search(
            data, chosen, replace(single, seed=plan.seed + chain), monitor
        ).optimum()
        fits.append(other if abs(own - objective) < _NEGLIGIBLE_MODE else best)
    return choice._replace(notes=()), fits + [best] * (count - len(fits))


def reordered(family: Specification, conclusion: Conclusion, keys: Array) -> Conclusion:
    """With its components numbered by ascending keys."""
    order = np.argsort(keys, kind="stable")
    parameters = family.holding({name: each[order] for name, each in conclusion.parameters.items()})
    return conclusion._replace(parameters=parameters, kept=conclusion.kept[order])


def measured(task: Task, plan: Plan, state: State, conclusion: Conclusion) -> tuple[Fit, State]:
    """A conclusion as a fit; and a state whose counts are those of its components."""
    model = Model(task.problem.family, conclusion.parameters, plan.backend, conclusion.predictive)
    at_model = state._replace(objective=conclusion.log_likelihood)
    if isnan(conclusion.log_likelihood):
        scorer, log_weights = (
            model.family.scorer(model.parameters),
            np.log(model.parameters["weights"]),
        )
        at_model = State(model.parameters, *task.problem.rows.expect(scorer, log_weights))
    result = Fit(
        model,
        float(at_model.objective),
        state.objective,
        0,
        False,
        conclusion.kept,
        [],
        draws=conclusion.draws,
        posterior=conclusion.posterior,
        variables=conclusion.variables,
        statistics=None if conclusion.draws else state.statistics,
    )
    return result, at_model


def _reported(
    task: Task, plan: Plan, choice: Choice, run: Run, conclusion: Conclusion, data: Data
) -> Fit:
    """Measure the result, and say what was amiss."""
    algorithm, state, size = task.algorithm, run.state, len(run.state.statistics)
    if plan.search and not (task.problem.numbered or conclusion.draws):
        # By size, since rounding can send a search to the same optimum by another way.
        sizes = conclusion.parameters["weights"].round(4)
        conclusion = reordered(task.problem.family, conclusion, -sizes)
    result, at_model = measured(task, plan, state, conclusion)
    model = result.model
    warnings = [*notes_on_rows(data), *choice.notes, *model.family.notes(data, model.parameters)]
    warnings += notes_on_identification(model.family, data, model.n_components)
    if plan.size and model.n_components < size and not algorithm.bayesian:  # That empties some.
        emptied = size - model.n_components
        warnings.append(f"{emptied} of {size} components held no rows and were dropped.")
    if any(name == "restart" for _, name in run.moves):
        warnings.append("A component held no rows, and was restarted.")
    if n_collapsed := 0 if conclusion.draws else len(task.collapsed(state)):
        warnings.append(
            f"{n_collapsed} of {model.n_components} components collapsed onto tied values or too "
            "few rows, so the likelihood means little. Try fewer or simpler components."
        )
    if conclusion.trouble:
        warnings.append(conclusion.trouble)
    elif has_fallen(task, state, run.best):
        warnings.append(
            f"Not converged: the {algorithm.objective_name} fell by "
            f"{run.best - state.objective:.3g} from its best. The update of the "
            f"{type(algorithm).__name__} algorithm or the {type(model.family.family).__name__} "
            "family does not maximise it."
        )
    elif not run.converged and algorithm.tol:
        cure = "raise algorithm.max_iter"
        if algorithm.max_iter == "auto":
            cure = f"algorithm.tol={algorithm.tol} asks for gains far below the sampling error"
        warnings.append(f"Not converged after {run.iteration} iterations; {cure}.")
    counts = at_model.statistics[:, 0] if conclusion.draws else state.statistics[result.kept, 0]
    return replace(
        result,
        n_iter=run.iteration,
        converged=run.converged and not conclusion.trouble,
        warnings=warnings,
        selection=choice.table,
        collapsed=n_collapsed > 0,
        influence=heaviest_rows(replace(model, predictive=None), data, counts),
    )
