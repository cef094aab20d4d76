"""The one way to fit a model, for the command line and for `Mixture` alike."""

from collections.abc import Callable

import numpy as np

from mixpipe.algorithms import Gibbs
from mixpipe.backends.threads import single_threaded_blas
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.plan import Plan
from mixpipe.posterior.bootstrap import bootstrapped
from mixpipe.posterior.chains import sample_posterior
from mixpipe.results import Checkpoint, Fit, Watcher, ignore
from mixpipe.search.optimiser import optimise


def fit(
    data: Data,
    plan: Plan,
    watch: Watcher = ignore,
    resume: Checkpoint | None = None,
    report: Callable[[str], object] = ignore,
) -> Fit:
    """`watch` is shown each iteration; `report` is told what is being tried before they begin."""
    with plan.backend.hosting(data) as hosted, single_threaded_blas():
        return _fit(hosted.without_empty_rows(), plan, watch, resume, report)


def _fit(
    data: Data,
    plan: Plan,
    watch: Watcher,
    resume: Checkpoint | None,
    report: Callable[[str], object],
) -> Fit:
    if (plan.size or 1) > max(data.n_rows, data.total_weight):
        raise MixpipeError(
            f"n_components={plan.size} is more than the rows (n_samples={data.n_rows})."
        )
    if (plan.size is None or plan.algorithm.bayesian) and data.one_row < 0.2:
        raise MixpipeError(
            f"Weights count rows, and these average {data.one_row:.3g}, which would mislead the "
            "choice of a model. Scale them to average 1."
        )
    with np.errstate(all="ignore"):  # Bad cells are named just below.
        family = plan.family.bind(data)
    variants = family.variants(plan.algorithm.bayesian)
    if isinstance(plan.algorithm, Gibbs):
        return sample_posterior(data, variants, plan, watch, resume, report)
    result = optimise(data, variants, plan, watch, resume, report)
    return bootstrapped(result, data, plan, report) if plan.bootstrap else result
