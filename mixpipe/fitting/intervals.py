"""Intervals for a fit: those that it has, or those that its algorithm can draw."""

from typing import cast

import numpy as np

from mixpipe.core.algorithm import Problem
from mixpipe.core.backend import Rows
from mixpipe.core.data import Data
from mixpipe.core.types import Array
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit

_STAND_IN_ROWS = 1000


def intervals(fit: Fit, plan: Plan) -> dict[str, Array] | None:
    """Drawn only when wanted, since that can take longer than the fit."""
    # As `save` stores them, so that a loaded model has the same intervals.
    variables, family = fit.without_dropped().variables, fit.model.family
    if fit.posterior or not variables:
        return fit.posterior
    if family.fixes and not family.held:  # A loaded model.
        family.hold(fit.model.parameters)
    problem = Problem(family, cast(Rows, None), family.prior(stand_in(fit.model, plan.seed)))
    return plan.algorithm.intervals(problem, variables, fit.kept, plan.seed)


def stand_in(model: Model, seed: int) -> Data:
    """Default priors follow the data's scale. Once the data is gone, the model knows that."""
    rows, _ = model.sample(_STAND_IN_ROWS, np.random.default_rng(seed))
    return Data(rows, model.family.columns, levels=model.family.levels)
