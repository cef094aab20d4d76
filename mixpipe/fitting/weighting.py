"""Whether weights count rows or only say whom each stands for, and what follows from that.

Sampling weights are scaled to add up to the effective sample size, (sum w)^2 / sum w^2 (Kish 1965).
Criteria and priors then meet as much evidence as there is. At an average of 1, uneven weights would
still inflate every likelihood ratio by the design effect, and too many components would be chosen.
"""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from mixpipe.core.data import Data, Weighting
from mixpipe.core.source import Piece
from mixpipe.core.sparse import is_sparse
from mixpipe.core.types import Array
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit

_MANY_REPEATS = 20  # Only in a tally do most rows occur so often.
_FEW_ROWS = 50  # No survey is so small, and many tables of counts are.
_MATTERS = 3  # Counts must claim so many times the evidence that sampling weights would.


def weighted(data: Data, kind: str, earlier: Weighting | None = None) -> Data:
    """The data with its kind of weight settled: as for a model's `earlier` rows, if it had any."""
    if data.weighting or not data.source.weighted:
        return data
    kind = earlier.kind if earlier else kind
    if kind == "counts":
        return data.scaled(Weighting("counts"))
    n_rows, heaviest = data.n_counted, data.heaviest  # Counting checks the weights.
    total, squares, n_fractional, n_large = data.source.fold(partial(_sums, heaviest), add)
    unit = float(heaviest * squares / total)
    if kind == "sampling" or n_fractional:
        return data.scaled(Weighting("sampling", unit))
    if unit <= _MATTERS or is_tally(data):
        return data.scaled(Weighting("counts"))
    if n_rows > _FEW_ROWS and n_large > n_rows / 2:
        return data.scaled(Weighting("sampling", unit, doubtful=True))
    return data.scaled(Weighting("counts", doubtful=True))


def _sums(heaviest: float, _: int, piece: Piece) -> Array:
    """Relative to the heaviest, so that no square overflows."""
    weights = np.asarray(piece.weights, float)
    relative = weights / heaviest
    fractional = np.abs(weights - weights.round()) > 1e-12 * weights
    return np.array([relative, relative**2, fractional, weights >= _MANY_REPEATS]).sum(axis=1)


@np.errstate(all="ignore")  # Bad cells are named by the first pass.
def is_tally(data: Data) -> bool:
    """Whether each row is a histogram's bin or a pattern of answers, and is listed once.

    Among so few possible rows, those of single people would repeat by chance.
    """
    sample, log_possible = data.sample(), 0.0
    if is_sparse(sample.rows):
        return False
    for cells in sample.dense().T:
        values = np.unique(cells[cells == cells]).astype(float)
        log_possible += np.log(max(1, len(values)))
        if log_possible >= 2 * np.log(sample.n_rows):
            return False
        if len(values) > max(2, sample.n_rows / 2) and not _is_grid(values):
            return False
    return sample.distinct().n_rows == sample.n_rows


def _is_grid(values: Array) -> bool:
    """A bin is about as wide as the next. Between drawn values, the median ratio of gaps is 3."""
    return bool(np.median(np.abs(np.diff(np.log(np.diff(values))))) < np.log(1.5))


def joined(earlier: Weighting | None, total: float, data: Data) -> tuple[float, Data]:
    """For rows that follow others of this `total` weight: the factor for those, and the new rows.

    Together they again add up to their effective size, and keep their relative weights.
    """
    before, own = earlier or Weighting("counts"), data.weighting or Weighting("counts")
    if "sampling" not in (before.kind, own.kind):
        return 1.0, data
    # At the effective size, the weights and their squares have the same sum.
    totals, units = np.array([total, data.total_weight]), np.array([before.unit, own.unit])
    unit = float(np.average(units, weights=totals * units / units.max()))
    return before.unit / unit, data.scaled(Weighting("sampling", unit))


def as_reported(fit: Fit, data: Data, plan: Plan) -> Fit:
    """With log-likelihoods for sampling weights that average 1, as is usual."""
    if not (weighting := data.weighting):
        return fit
    table, warnings = fit.selection, fit.warnings
    if table:
        table = table | {"log_likelihood": table["log_likelihood"] * data.design_effect}
    if weighting.doubtful and weighting.kind == "sampling":
        warnings = [
            *warnings,
            "The weights are whole, but large, and the rows are no histogram or table of patterns, "
            "so they were taken as sampling weights. Set weight_kind=sampling to confirm that, or "
            "weight_kind=counts if each row really occurred so many times.",
        ]
    elif weighting.doubtful and (table or plan.algorithm.bayesian or plan.bootstrap):
        warnings = [
            *warnings,
            f"The weights are whole, so they were taken as counts: {data.n_counted:,} rows are the "
            f"evidence of {data.total_weight:,.0f}. Set weight_kind=counts to confirm that, or "
            "weight_kind=sampling if they only say whom each row stands for.",
        ]
    return replace(
        fit,
        log_likelihood=fit.log_likelihood * data.design_effect,
        selection=table,
        warnings=warnings,
        weighting=weighting._replace(doubtful=False),
    )
