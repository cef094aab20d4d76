"""How well a plan predicts rows that its fit did not see, on a split that no setting changes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mixpipe.backends.threads import single_threaded_blas
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import Changed, Piece, Work
from mixpipe.core.types import Array
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Watcher, ignore
from mixpipe.fitting.runner import fit_among
from mixpipe.fitting.specify import counted_rows, specify
from mixpipe.fitting.task import Monitor

_HELD_OUT = 0.3


def held_out_score(data: Data, plan: Plan, watch: Watcher = ignore) -> float:
    """The mean log-likelihood of 30% of the rows, under a fit to the others.

    What each column is taken for follows all the rows, as it does in the plan's own fit. Otherwise
    one might score a probability where the other has a density.
    """
    with plan.backend.hosting(data) as hosted, single_threaded_blas():
        data, plan = counted_rows(hosted, plan), replace(plan, lrt=0)
        try:
            seen, unseen = split(data)
            model = fit_among(seen, specify(data, plan), plan, Monitor(plan.seed, watch)).model
        except MixpipeError as error:
            raise MixpipeError(
                f"With {_HELD_OUT:.0%} of the rows held out, the others cannot be fitted; a class "
                f"or the table may be too small. {error}"
            ) from error
        return model.log_likelihood(unseen) / unseen.total_weight


def split(data: Data) -> tuple[Data, Data]:
    """The rows to fit and those to judge, by their weights alone, so none is copied or moved."""

    def part(unseen: bool) -> Data:
        own = data.reweighted(partial(_share, data.has_sampling_weights, unseen))
        rows = own.rows
        return replace(own, rows=_ByRow(rows.source, rows.change)) if type(rows) is Changed else own

    return part(False), part(True)


def _share(sampled: bool, unseen: bool, at: int | Array, piece: Piece) -> Piece:
    """Each repeat of a counted row goes its own way. `at` numbers the first row, or each."""
    from pandas.util import hash_array

    n_rows = piece.rows.shape[0]
    numbers = at if isinstance(at, np.ndarray) else np.arange(at, at + n_rows)
    uniforms = ((hash_array(numbers.astype(np.int64)) >> np.uint64(12)) + 0.5) / 2**52
    weights = np.ones(n_rows) if piece.weights is None else piece.weights.astype(float)
    repeats, rest = np.divmod(weights, np.inf if sampled or piece.weights is None else 1)
    held = rest * (uniforms < _HELD_OUT)
    if repeats.any():
        from scipy.stats import binom

        held += binom.isf(uniforms, repeats, _HELD_OUT)
    return piece._replace(weights=held if unseen else weights - held)


class _ByRow(Changed):
    """For a change that needs every row's number, also where the rows taken are not a run."""

    change: Any

    def take(self, indices: Array) -> Piece:
        return self.change(indices, self.source.take(indices))

    def changed(self, change: Work[Piece]) -> "_ByRow":
        both: Any = super().changed(change)
        return _ByRow(both.source, both.change)
