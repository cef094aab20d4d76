"""What an estimator gains when its family is a regression."""

from typing import Any

import numpy as np

from mixpipe.backends.dask.collections import by_chunks, is_collection
from mixpipe.core.conditional import named_columns
from mixpipe.core.errors import MixpipeError
from mixpipe.core.interchange import as_pandas
from mixpipe.core.types import Array
from mixpipe.estimator.fitted import Fitted
from mixpipe.estimator.inputs import read_rows
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.specify import column_index
from mixpipe.inference.curves import expected_response, regression_of


class ResponseMixin(Fitted):
    @property
    def terms_(self) -> Array:
        """The names of the columns of `coefficients_`."""
        if not (regression := regression_of(self._fitted().model.family)):
            raise AttributeError("Only a regression has terms_.")
        return np.array(regression.terms)

    def predict_response(self, X: Any) -> Array:
        """The expected response of each row, from its predictors and covariates alone.

        A data frame need not have the response. A row that lacks a predictor gets NaN.
        """
        model = self._fitted().model
        if not regression_of(model.family):
            raise MixpipeError("predict_response needs a model fitted with family=Regression(...).")
        if is_collection(X):
            return by_chunks(self.predict_response, X, np.empty(0))
        return expected_response(
            model.family, model.parameters, read_rows(self, X, model.family)[0]
        )


def without_ignored(X: Any, plan: Plan) -> Any:
    """A frame without the columns that a formula ignores, which may hold anything."""
    if not (named := named_columns(plan.family)):
        return X
    X, covariates = X if is_collection(X) else as_pandas(X), plan.covariates or ()
    if not hasattr(X, "iloc") or X.ndim != 2 or not {*named} <= {*X.columns}:
        return X  # The fit says what is missing.
    names = tuple(map(str, X.columns))
    kept = {*map(names.index, named)}
    for column in covariates:
        index = column_index(names, column, "covariate")
        kept |= {*range(index + 1)} if str(column).isdecimal() else {index}  # A position must stay.
    return X[[X.columns[index] for index in sorted(kept)]]
