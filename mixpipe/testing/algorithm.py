"""What every algorithm must do, tried on a continuous and a discrete family."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import numpy as np

from mixpipe.core.algorithm import Algorithm
from mixpipe.core.data import Data
from mixpipe.core.family import bound_to
from mixpipe.core.options import options_of
from mixpipe.families import Gaussian, Poisson
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Progress
from mixpipe.fitting.runner import fit
from mixpipe.testing.contracts import agree, enforce, require
from mixpipe.testing.trial import (
    N_COMPONENTS,
    Trial,
    blocks_add,
    monotone,
    open_trial,
    weights_are_repeats,
)

_WEIGHTS, _MEANS = np.array([0.3, 0.7]), np.array([[4.0, 12.0], [11.0, 5.0]])


def check_algorithm(algorithm: Algorithm, *, skip: Collection[str] = ()) -> None:
    """Check an algorithm, but for the contracts named in `skip`."""
    rng = np.random.default_rng(0)
    means = _MEANS.repeat((2000 * _WEIGHTS).astype(int), axis=0)
    tables = (Gaussian, Data(rng.normal(means, 2.5))), (Poisson, Data(rng.poisson(means)))
    each = (
        open_trial(bound_to(family(), data), algorithm, data, f"with {family.__name__}")
        for family, data in tables
    )
    with ExitStack() as stack:
        contracts = recovers, monotone, blocks_add, weights_are_repeats, resumes
        enforce(algorithm, contracts, [*map(stack.enter_context, each)], skip)


def _plan(trial: Trial, **options: Any) -> Plan:
    """With a new instance of the algorithm, and those of the options that it has."""
    own = {name: options.get(name, value) for name, value in options_of(trial.algorithm).items()}
    algorithm = type(trial.algorithm)(**own)
    return Plan(trial.problem.family.family, algorithm, N_COMPONENTS, "random", search=False)


def recovers(trials: list[Trial]) -> None:
    for trial in trials:
        model = fit(trial.data, _plan(trial)).model
        weights = model.parameters["weights"]
        means = model.parameters["means" if "means" in model.parameters else "rates"]
        require(agree(weights.sum(), 1.0), f"The weights sum to {weights.sum():.9g}, not 1.")
        order = weights.argsort()
        require(  # Each to about four standard errors.
            agree(weights[order], _WEIGHTS, 0.06) and agree(means[order], _MEANS, 0.05),
            f"It must find two plain groups, with weights {_WEIGHTS.tolist()} and means "
            f"{_MEANS.tolist()}, but {trial.label} it finds {weights[order].round(2).tolist()} "
            f"and {means[order].round(1).tolist()}.",
        )


def resumes(trials: list[Trial]) -> None:
    for trial in trials:
        seen: list[Progress] = []
        whole = fit(trial.data, _plan(trial, max_iter=4, tol=0), seen.append).model.parameters
        halfway = [progress.checkpoint for progress in seen if progress.final][1]
        resumed = fit(trial.data, _plan(trial, max_iter=4, tol=0), resume=halfway).model.parameters
        require(
            all(np.array_equal(whole[name], resumed[name]) for name in whole),
            f"A fit resumed from a checkpoint must end where it would have, but {trial.label} it "
            "does not. Keep all that changes in the `State`, and never change one in place.",
        )
