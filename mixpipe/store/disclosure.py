"""What a saved model may tell of the rows, and of whoever fitted it."""

from dataclasses import replace

import numpy as np

from mixpipe.backends import CPU
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.types import Array
from mixpipe.fitting.influence import heaviest_rows
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit

_MOSTLY = 0.8  # Two rows of two and a half.


def require_no_rows(fit: Fit) -> None:
    """One row is a component's mean, and two follow from its mean and covariance."""
    if fit.influence is not None and len(bare := np.flatnonzero(_rests_on_rows(fit.influence))):
        raise MixpipeError(
            f"Component {listed(bare)} rests on one or two rows of the data, which anyone could "
            "read from the saved model. Fit fewer components or leave those rows out; or, if they "
            "may be seen, call save(path, reveal_rows=True)."
        )


def _rests_on_rows(influence: Array) -> Array:
    return influence.sum(axis=1) >= _MOSTLY


def shareable(fit: Fit, plan: Plan) -> tuple[Fit, Plan]:
    """Without the start (a label for each row, or means that may be rows), the cluster's address,
    the weights of single rows, or what dropped components saw.
    """
    if fit.influence is not None:
        fit = replace(fit, influence=fit.influence * _rests_on_rows(fit.influence)[:, None])
    if not isinstance(plan.init, str):
        plan = replace(plan, init="auto", n_components=plan.size or "auto")
    return fit.without_dropped(), plan if type(plan.backend) is CPU else replace(
        plan, backend=CPU()
    )


def with_influence(fit: Fit, plan: Plan, sample: Data | None, n_rows: int | None) -> Fit:
    """Release 0.1.0 did not measure it, so it is judged from the counts and a run's sample."""
    if fit.influence is not None:
        return fit
    whole = sample if sample and sample.n_rows == n_rows else None
    if fit.statistics is not None:
        counts = fit.statistics[fit.kept, 0]
    elif n_rows:  # A sampler's weights include its prior's.
        total, prior = whole.total_weight if whole else n_rows, getattr(plan.algorithm, "alpha0", 0)
        counts = fit.model.parameters["weights"] * (total + len(fit.kept) * prior) - prior
    else:
        return fit
    if whole:
        return replace(
            fit, influence=heaviest_rows(replace(fit.model, predictive=None), whole, counts)
        )
    return replace(fit, influence=np.tile(1 / np.maximum(counts, 2)[:, None], 2))
