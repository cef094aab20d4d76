"""The parametric bootstrap likelihood-ratio test of K components against K - 1 (McLachlan 1987).

The data and each simulated table get the same search, as a rule a short one. Were the data searched
harder, it would gain more by that alone, and a true K would be rejected too often.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from mixpipe.core.algorithm import State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.model import Model
from mixpipe.fitting.moves import best_start, finished
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.proposals import Proposals
from mixpipe.fitting.results import Run
from mixpipe.fitting.runs import branched, race, roughly
from mixpipe.fitting.selection import Selection
from mixpipe.fitting.starts import start
from mixpipe.fitting.task import Task, opened

_LEVEL, _FAR = 0.05, 2
_MARGIN = 10  # In log-likelihood.
_STEPS, _SPLITS = 30, 2
_MOST_CELLS = 10**8


def require_meaningful(data: Data) -> None:
    if data.has_sampling_weights:
        raise MixpipeError(
            "lrt simulates independent rows, which rows with sampling weights are not. "
            "Compare the criteria instead, or set weight_kind=counts if the weights are counts."
        )
    if data.known is not None:
        raise MixpipeError(
            "lrt cannot simulate which rows have a known class. Leave out one of them."
        )


def require_testable(task: Task) -> None:
    """Of the rows that the search looks at."""
    counts = task.data.row_weights()
    if task.problem.family.pinned:
        raise MixpipeError("lrt cannot leave out a component that has fixed values of its own.")
    if task.problem.family.parts[0].is_conditional:
        raise MixpipeError("lrt cannot simulate a regression's rows. Compare the criteria instead.")
    if not np.allclose(counts, counts.round(), rtol=0, atol=1e-6):
        raise MixpipeError(
            "lrt needs a whole count for each row. These weights are fractions, or became so when "
            "a large table was sampled."
        )
    if counts.sum() * len(task.data.columns) > _MOST_CELLS:
        raise MixpipeError(
            f"{counts.sum():,.0f} rows of this width are too many for lrt to simulate."
        )


def p_values(selection: Selection, plan: Plan) -> dict[int, float]:
    """By size, for the chosen structure: up to the first that is not significant, or that is larger
    than the chosen one.
    """
    winner = selection.leaders()[0]
    task = selection.variants[winner.label]
    sizes = [size for size, label in sorted(selection.table) if label == winner.label and size > 1]
    sizes = [size for size in sizes if size <= winner.size + 1]

    def test(found: list[float], size: int) -> list[float] | None:
        if found and found[-1] > _LEVEL:
            return None
        if smaller := selection.table.get((size - 1, winner.label)):
            null = smaller.run
        else:
            task.monitor.stage = f"fitting {size - 1} to test {size} components against"
            null = finished(task, best_start(task, plan.init, size - 1), plan.search and size > 2)
        if task.collapsed(null.state):  # A spike is no model to simulate from.
            return None
        larger = selection.table[size, winner.label].run
        return [*found, _tested(task, null.state, larger.state, plan)]

    return dict(zip(sizes, task.loop.fold(sizes, list[float](), test), strict=False))


def _tested(task: Task, smaller: State, larger: State, plan: Plan) -> float:
    """The p-value by the short search; or by the full one, where that found far more."""
    null = task.parameters(smaller)
    task.monitor.stage = _stage(null)
    brief = task.loop.once(lambda: _brief_gain(task, null))
    # A run may give up only far below the data's gain: a slow one often catches up.
    gains = _simulated(task, null, plan, partial(_brief_gain, wanted=brief / 2 - _MARGIN))
    full = 0.0 if task.collapsed(larger) else larger.objective - smaller.objective
    p_value = _p_value(brief, gains)
    # A second chance adds false rejections, so it is given only where chance is no explanation.
    if plan.search and p_value > _LEVEL and full > _FAR * gains.max():
        return _p_value(full, _simulated(task, null, plan, _full_gain))
    return p_value


def _p_value(observed: float, simulated: Array) -> float:
    return (1 + int((simulated >= observed).sum())) / (1 + len(simulated))


def _stage(null: Parameters) -> str:
    size = len(null["weights"])
    return f"testing {size + 1} components against {size}"


def _simulated(
    task: Task, null: Parameters, plan: Plan, gain: Callable[[Task, Parameters], float]
) -> Array:
    """The gain on each of the tables that are drawn from the smaller model."""
    family, monitor = task.problem.family, task.monitor
    simulate = simulator(Model(family, null), task.data)

    def extended(gains: Array, number: int) -> Array:
        monitor.stage = f"{_stage(null)}, sample {number + 1} of {plan.lrt}"
        data = simulate(task.loop.rng()).distinct()
        with opened(data, family, plan, data, monitor, task.problem.keeps_size) as own:
            return np.append(gains, gain(own, null))

    return task.loop.fold(range(plan.lrt), np.empty(0), extended)


def _brief_gain(task: Task, null: Parameters, wanted: float = -inf) -> float:
    """What one more component adds to the objective: half the likelihood-ratio statistic."""
    smaller = roughly(task, _begun(task, null), _STEPS)
    runs = _one_larger(task, smaller)
    return _gain(task, smaller, race(task, runs, _STEPS, smaller.state.objective + wanted))


def _full_gain(task: Task, null: Parameters) -> float:
    size = len(null["weights"])
    smaller = finished(task, best_start(task, "auto", size, _begun(task, null)), size > 1)
    larger = best_start(task, "auto", size + 1, *_one_larger(task, smaller))
    return _gain(task, smaller, finished(task, larger, searching=True))


def _gain(task: Task, smaller: Run, larger: Run) -> float:
    gain = larger.state.objective - smaller.state.objective
    return 0.0 if task.collapsed(larger.state) else max(0.0, gain)


def _begun(task: Task, parameters: Parameters) -> Run:
    warm = task.algorithm.warm_up
    return Run(task.algorithm.start(task.at(warm), parameters), skipped=warm)


def _one_larger(task: Task, smaller: Run) -> list[Run]:
    """Starts from its best splits, and from k-means."""
    rng, statistics, runs = task.loop.rng(), smaller.state.statistics, []
    for split in Proposals(task, smaller.state).splits(rng)[:_SPLITS]:
        grown = np.vstack([statistics, split.halves[1]])
        grown[split.component] = split.halves[0]
        runs.append(branched(task, smaller, grown))
    return [*runs, Run(start(task, "kmeans", len(statistics) + 1, rng))]


def simulator(model: Model, data: Data) -> Callable[[np.random.Generator], Data]:
    """Draws tables from the model that have the data's covariates and missing cells."""
    rows = data.dense().astype(float).repeat(data.row_weights().round().astype(int), axis=0)
    modelled = model.family.modelled
    missing, priors = np.isnan(rows), None
    if len(modelled) < rows.shape[1]:
        rows[:, modelled] = np.nan  # The covariates alone then give the responsibilities.
        priors = model.responsibilities(rows)

    def simulate(rng: np.random.Generator) -> Data:
        drawn = rows.copy()
        drawn[:, modelled] = (
            model.sample(len(rows), rng)[0] if priors is None else _drawn_by(priors, model, rng)
        )
        drawn[missing] = np.nan
        return replace(data, rows=drawn, weights=None, labels=None)

    return simulate


def _drawn_by(priors: Array, model: Model, rng: np.random.Generator) -> Array:
    """A row for each line of probabilities over the components."""
    labels = (priors.cumsum(axis=1)[:, :-1] < rng.random((len(priors), 1))).sum(axis=1)
    labels[labels == model.n_components] = -1  # The noise.
    cells = np.empty((len(labels), len(model.family.modelled)))
    for component, count in zip(*np.unique(labels, return_counts=True), strict=True):
        cells[labels == component] = model.sample(count, rng, component)[0]
    return cells
