"""Intervals for a maximum-likelihood fit, by refitting with random row weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixpipe.core.data import Data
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
    rng, refits = np.random.default_rng([plan.seed, plan.bootstrap]), []
    repeats = data.row_weights() / one_row
    for count in range(plan.bootstrap):
        report(f"bootstrap {count + 1} of {plan.bootstrap}")
        reweighted = replace(data, weights=rng.standard_gamma(repeats) * one_row)
        with opened(reweighted, family, plan, data) as starts:
            climb = Climb(starts, plan.algorithm.start(starts.problem, best)).finish()
            refits.append(climb.model().parameters)
    draws, _ = relabelled(
        family, {name: np.stack([each[name] for each in refits]) for name in best}, best
    )
    draws = {name: values[None] for name, values in draws.items()}
    return replace(fit, draws=draws, posterior=tabulate(family, draws))
