"""Running a sampler's chains, from their starts to a summary."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixpipe.algorithms import EM, Gibbs
from mixpipe.algorithms.starts import Starts
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.options import as_array
from mixpipe.core.types import Array, Parameters
from mixpipe.model import Model
from mixpipe.plan import Plan
from mixpipe.posterior.relabelling import relabelled
from mixpipe.posterior.table import mixing_problem, require_room, tabulate
from mixpipe.results import Checkpoint, Choice, Fit, Progress, Watcher
from mixpipe.search.exploration import opened
from mixpipe.search.influence import heaviest_rows
from mixpipe.search.optimiser import optimise, require_finite

_PREDICTIVE_DRAWS = 200
_MOST_WORK = 5e11  # Multiplications: about half a minute.
_DISPERSION = 4  # A chain starts as if it had seen this many times fewer rows.


def sample_posterior(
    data: Data,
    variants: dict[str, Family],
    plan: Plan,
    watch: Watcher,
    resume: Checkpoint | None,
    report: Callable[[str], object],
) -> Fit:
    gibbs = plan.algorithm
    assert isinstance(gibbs, Gibbs)
    if gibbs.n_kept < 10:
        raise MixpipeError(f"algorithm.draws with thin={gibbs.thin} keeps under 10 draws.")
    modes: list[Fit] = []
    if resume and resume.draws is not None:
        choice = resume.choice
    else:
        resume, (choice, modes) = None, _good_fits(data, variants, plan, gibbs.chains, report)
    with opened(data, variants[choice.variant], plan, data) as starts:
        at = resume or Checkpoint(
            choice, gibbs.restart(starts.problem, _dispersed(starts, modes, plan, gibbs), plan.seed)
        )
        at = at._replace(draws=at.draws or {})
        watch(Progress(at, starts.problem, gibbs))
        sweeps = gibbs.most_iterations - gibbs.burn_in
        work = sweeps * starts.problem.family.work(data.n_rows, len(at.state.statistics))
        while True:
            longer = replace(gibbs, draws=sweeps * at.stretch, thin=gibbs.thin * at.stretch)
            at = _run(starts, longer, at, watch)
            report("relabelling and summarising the draws")
            result = _conclude(starts, gibbs, plan, at)
            if (
                result.converged
                or gibbs.draws
                or at.stretch == 16
                or 4 * at.stretch * work > _MOST_WORK
            ):
                return result
            draws = {name: values[3::4] for name, values in (at.draws or {}).items()}
            at = at._replace(draws=draws, stretch=4 * at.stretch)


def _good_fits(
    data: Data, variants: dict[str, Family], plan: Plan, count: int, report: Callable[[str], object]
) -> tuple[Choice, list[Fit]]:
    """The best fit, then others from single starts, unless those are too poor to have any mass."""
    plan = replace(plan, algorithm=EM(tol=1e-6))
    fits = [best := optimise(data, variants, plan, report=report)]
    label = next(label for label, family in variants.items() if family is best.model.family)
    single = replace(plan, n_components=best.model.n_components, search=False)
    for chain in range(1, count):
        other = best
        if isinstance(plan.init, str):
            other = optimise(
                data, {label: variants[label]}, replace(single, seed=plan.seed + chain)
            )
        fits.append(other if abs(other.log_likelihood - best.log_likelihood) < 5 else best)
    return Choice(label, best.selection), fits


def _dispersed(starts: Starts, modes: list[Fit], plan: Plan, gibbs: Gibbs) -> Array:
    """Each chain's first statistics, with empty rows for any components that its fit dropped."""
    family, size, chains = starts.problem.family, plan.size or modes[0].model.n_components, []
    least = as_array("algorithm.min_share", gibbs.min_share, (size,))
    for mode in modes:
        statistics = EM().evaluate(starts.problem, mode.model.parameters).statistics
        statistics = statistics[_numbering(mode.model, plan)]
        # Not so weak that a small component would start from its prior, and be lost.
        weakening = np.clip(statistics[:, 0].min() / (10 * family.rows_needed), 1, _DISPERSION)
        statistics = np.vstack(
            [statistics, *[family.scaled(statistics[:1], 0)] * (size - len(statistics))]
        )
        if ((shares := statistics[:, 0] / starts.data.total_weight) < least).any():
            raise MixpipeError(
                f"algorithm.min_share rules out the best fit, which has {shares.round(3)}."
            )
        chains.append(family.scaled(statistics, 1 if least.any() else 1 / weakening))
    return np.vstack(chains)


def _numbering(model: Model, plan: Plan) -> Array:
    """By the first parameter, so that runs agree; unless the user has numbered them."""
    if model.family.pinned or not isinstance(plan.init, str):
        return np.arange(model.n_components)
    location = next(values for name, values in model.parameters.items() if name != "weights")
    return np.argsort(location.reshape(model.n_components, -1)[:, 0], kind="stable")


def _run(starts: Starts, gibbs: Gibbs, at: Checkpoint, watch: Watcher) -> Checkpoint:
    n_kept, variables = gibbs.n_kept, at.state.variables
    require_room(n_kept, variables, "Raise algorithm.thin.")
    room = {name: np.empty((n_kept, *values.shape)) for name, values in variables.items()}
    draws = {name: values[:0] for name, values in room.items()}
    for name, earlier in (at.draws or {}).items():
        draws[name] = room[name][: len(earlier)]
        draws[name][:] = earlier
    at = at._replace(draws=draws)
    while at.iteration < gibbs.most_iterations:
        state = gibbs.step(starts.problem, at.state)
        count, remainder = divmod(at.iteration + 1 - gibbs.burn_in, gibbs.thin)
        if count > 0 and not remainder:
            for name, values in state.variables.items():
                room[name][count - 1] = values
            draws = {name: values[:count] for name, values in room.items()}
        at = Checkpoint(at.choice, state, at.iteration + 1, draws=draws, stretch=at.stretch)
        require_finite(starts, at)
        watch(Progress(at, starts.problem, gibbs))
    return at


def _conclude(starts: Starts, gibbs: Gibbs, plan: Plan, at: Checkpoint) -> Fit:
    assert at.draws
    family, data = starts.problem.family, starts.data
    last = gibbs.parameters(starts.problem, at.state.variables)
    flat = {name: values.reshape(-1, *last[name].shape) for name, values in at.draws.items()}
    flat, _ = relabelled(family, flat, last)
    mean = Model(family, _means(family, flat))
    size, total = mean.n_components, data.total_weight
    kept = family.occupied(
        mean.parameters["weights"] * (total + size * gibbs.alpha0) - gibbs.alpha0, data.one_row
    )
    kept = kept[_numbering(mean.keeping(kept), plan)]
    flat = {name: values[:, kept] for name, values in flat.items()}
    if len(kept) < size:
        flat["weights"] /= flat["weights"].sum(axis=1, keepdims=True)

    some = np.linspace(
        0, len(flat["weights"]) - 1, min(len(flat["weights"]), _PREDICTIVE_DRAWS)
    ).astype(int)
    predictive = {
        name: values[some].reshape(-1, *values.shape[2:]) for name, values in flat.items()
    }
    predictive["weights"] /= len(some)
    model = Model(family, _means(family, flat), plan.backend, predictive)
    at_mean = EM().evaluate(starts.problem, model.parameters)
    influence = heaviest_rows(replace(model, predictive=None), data, at_mean.statistics[:, 0])

    draws = {
        name: np.stack([values[chain :: gibbs.chains] for chain in range(gibbs.chains)])
        for name, values in flat.items()
    }
    table = tabulate(family, draws, diagnose=True)
    problem = mixing_problem(table)
    warnings = [*family.notes(data, model.parameters), *filter(None, [problem])]
    outcome = float(at_mean.objective), at.state.objective, at.iteration, not problem
    return Fit(model, *outcome, kept, warnings, at.choice.table, draws, table, influence=influence)


def _means(family: Family, draws: Parameters) -> Parameters:
    return family.holding({name: values.mean(axis=0) for name, values in draws.items()})
