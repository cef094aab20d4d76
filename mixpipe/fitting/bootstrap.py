"""Intervals for a maximum-likelihood fit, by refitting with random row weights (Newton and
Raftery 1994)."""

from dataclasses import replace
from functools import partial

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.source import Piece
from mixpipe.core.types import Parameters
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit, Run
from mixpipe.fitting.runs import has_fallen, is_spent, iterate
from mixpipe.fitting.search import with_tolerance
from mixpipe.fitting.task import Monitor, opened
from mixpipe.inference.relabelling import relabelled
from mixpipe.inference.table import require_room, tabulate

Refits = tuple[list[Parameters], int]
"""Those that converged, and how many others collapsed."""


def bootstrapped(fit: Fit, data: Data, plan: Plan, monitor: Monitor) -> Fit:
    """Each repeat of a row gets an exponential weight, so no refit loses a rare row altogether.

    A row with a sampling weight was drawn once, whatever that weight.
    """
    unit = None if data.has_sampling_weights else data.one_row
    family, best, plan = fit.model.family, fit.model.parameters, with_tolerance(plan, 1e-8)
    algorithm = plan.algorithm
    require_room(plan.bootstrap, best, "Lower bootstrap.")

    def refit(found: Refits, count: int) -> Refits:
        monitor.stage = f"bootstrap {count + 1} of {plan.bootstrap}"
        reweighted = data.changed(partial(_reweigh, unit, [plan.seed, count]), data.columns)
        with opened(reweighted, family, plan, data, monitor) as task:
            run = Run(algorithm.start(task.at(algorithm.warm_up), best), skipped=algorithm.warm_up)
            run = iterate(task, run, lambda run: run.stalled or is_spent(algorithm, run))
            if task.collapsed(run.state):
                return found[0], found[1] + 1
            if run.converged or (run.stalled and not has_fallen(task, run.state, run.best)):
                return [*found[0], task.parameters(run.state)], found[1]
            return found

    monitor.loop.begin("bootstrap")
    refits, n_collapsed = monitor.loop.fold(range(plan.bootstrap), (list[Parameters](), 0), refit)
    if n_lost := plan.bootstrap - len(refits):
        too_few = len(refits) < max(2, plan.bootstrap / 2)
        verdict = (
            "Too few remain to give intervals." if too_few else "The intervals may be too narrow."
        )
        limit = (
            "" if algorithm.max_iter == "auto" else f" in algorithm.max_iter={algorithm.max_iter}"
        )
        warning = (
            f"{n_lost} of {plan.bootstrap} bootstrap refits were left out: "
            f"{n_collapsed} collapsed, and {n_lost - n_collapsed} did not converge{limit}. "
            f"{verdict}"
        )
        fit = replace(fit, warnings=[*fit.warnings, warning])
        if too_few:
            return fit
    draws, _ = relabelled(
        family, {name: np.stack([each[name] for each in refits]) for name in best}, best
    )
    draws = {name: values[None] for name, values in draws.items()}
    return replace(fit, draws=draws, posterior=tabulate(family, draws))


def _reweigh(unit: float | None, seed: list[int], first_row: int, piece: Piece) -> Piece:
    """`unit` is the weight of one repeat; with none, each row is one."""
    weights = 1.0 if piece.weights is None else piece.weights
    repeats, each = (1.0, weights) if unit is None else (weights / unit, unit)
    draws = np.random.default_rng([*seed, first_row]).standard_gamma(repeats, piece.rows.shape[0])
    return piece._replace(weights=draws * each)
