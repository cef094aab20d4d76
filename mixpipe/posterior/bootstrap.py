"""Intervals for a maximum-likelihood fit, by refitting with random row weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.source import Piece
from mixpipe.plan import Plan
from mixpipe.posterior.relabelling import relabelled
from mixpipe.posterior.table import require_room, tabulate
from mixpipe.results import Fit
from mixpipe.search.climbing import Climb
from mixpipe.search.exploration import opened


def bootstrapped(fit: Fit, data: Data, plan: Plan, report: Callable[[str], object]) -> Fit:
    """Each repeat of a row gets an exponential weight, so no refit loses a rare row altogether."""
    family, best, one_row = fit.model.family, fit.model.parameters, data.one_row
    plan = replace(plan, algorithm=replace(plan.algorithm, tol=1e-8))
    require_room(plan.bootstrap, best, "Lower bootstrap.")
    refits, n_collapsed = [], 0
    for count in range(plan.bootstrap):
        report(f"bootstrap {count + 1} of {plan.bootstrap}")
        reweighted = data.changed(partial(_reweigh, one_row, [plan.seed, count]), data.columns)
        with opened(reweighted, family, plan, data) as starts:
            climb = Climb(starts, plan.algorithm.start(starts.problem, best))
            if climb.finish(plan.algorithm.max_iter).n_collapsed:
                n_collapsed += 1
            elif climb.converged:
                refits.append(climb.model().parameters)
    if n_lost := plan.bootstrap - len(refits):
        too_few = len(refits) < max(2, plan.bootstrap / 2)
        warning = (
            f"{n_lost} of {plan.bootstrap} bootstrap refits were left out: "
            f"{n_collapsed} collapsed, and {n_lost - n_collapsed} did not converge in "
            f"algorithm.max_iter={plan.algorithm.max_iter}. "
            + (
                "Too few remain to give intervals."
                if too_few
                else "The intervals may be too narrow."
            )
        )
        fit = replace(fit, warnings=[*fit.warnings, warning])
        if too_few:
            return fit
    draws, _ = relabelled(
        family, {name: np.stack([each[name] for each in refits]) for name in best}, best
    )
    draws = {name: values[None] for name, values in draws.items()}
    return replace(fit, draws=draws, posterior=tabulate(family, draws))


def _reweigh(one_row: float, seed: list[int], first_row: int, piece: Piece) -> Piece:
    repeats = 1.0 if piece.weights is None else piece.weights / one_row
    draws = np.random.default_rng([*seed, first_row]).standard_gamma(repeats, piece.rows.shape[0])
    return piece._replace(weights=draws * one_row)
