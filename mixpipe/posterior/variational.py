"""Intervals for a fit: those that it has, or those of its variational posterior."""

import numpy as np

from mixpipe.algorithms import VBEM
from mixpipe.core.family import CannotDraw
from mixpipe.core.types import Array
from mixpipe.plan import Plan
from mixpipe.posterior.table import size_of, tabulate
from mixpipe.results import Fit


def intervals(fit: Fit, plan: Plan) -> dict[str, Array] | None:
    """Drawn only when wanted, since that can take longer than the fit."""
    # As `save` stores them, so that a loaded model has the same intervals.
    algorithm, variables, family = plan.algorithm, fit.without_dropped().variables, fit.model.family
    if fit.posterior or not (variables and isinstance(algorithm, VBEM)):
        return fit.posterior
    rng, n_draws = (
        np.random.default_rng(plan.seed),
        int(np.clip(1e7 // size_of(variables), 200, 4000)),
    )
    if family.fixes and not family.held:  # A loaded model.
        family.hold(fit.model.parameters)
    try:
        drawn = (algorithm.draw(family, variables, rng) for _ in range(n_draws))
        kept = [{name: values[fit.kept] for name, values in draw.items()} for draw in drawn]
    except CannotDraw:
        return None
    draws = {name: np.stack([draw[name] for draw in kept])[None] for name in kept[0]}
    draws["weights"] /= draws["weights"].sum(axis=2, keepdims=True)
    return tabulate(family, draws)
