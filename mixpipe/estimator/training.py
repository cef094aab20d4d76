"""Finding a fit's rows again, for what is worked out only when it is wanted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from mixpipe.backends.dask import Dask
from mixpipe.backends.dask.collections import is_collection
from mixpipe.core.data import Data
from mixpipe.estimator.inputs import read_data
from mixpipe.estimator.known import with_known
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit
from mixpipe.fitting.specify import counted_rows
from mixpipe.store.trace import Trace


class Training(NamedTuple):
    """The user's own objects, as `fit` was given them. Nothing is copied."""

    X: Any
    sample_weight: Any = None
    known: Any = None

    @contextmanager
    def opened(self, estimator: Any, fit: Fit, plan: Plan) -> Iterator[tuple[Fit, Data]]:
        """The rows, and the fit on a backend that reaches them."""
        backend = plan.backend
        if is_collection(self.X):
            backend = backend if isinstance(backend, Dask) else Dask()
            fit = replace(fit, model=replace(fit.model, backend=backend))
        with read_data(estimator, *self, backend, fit.model.family) as data:
            yield fit, counted_rows(data, plan, fit.weighting)


def rows_in(trace: Trace, fit: Fit, plan: Plan) -> Data | None:
    """The sample that figures draw, where it is all of the rows."""
    if trace.sample.n_rows < trace.n_rows:
        return None
    data = replace(trace.sample, weighting=fit.weighting)
    if trace.known_codes is not None and fit.model.classes is not None:
        data = with_known(data, trace.known_codes, fit.model.classes)
    return counted_rows(data, plan, fit.weighting)
