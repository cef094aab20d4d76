"""What `Mixture` is given, as rows of numbers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from mixpipe.core.data import Levels, default_names
from mixpipe.core.family import Family
from mixpipe.core.frames import encode_frame


def column_names(X: Any, count: int) -> tuple[str, ...]:
    """A frame's own labels, even if they are numbers, unless they just count the columns."""
    labels = list(getattr(X, "columns", range(count)))
    return default_names(count) if labels == list(range(count)) else tuple(map(str, labels))


def read_rows(estimator: Any, X: Any, fitted: Family | None) -> tuple[Any, Levels]:
    """The rows, and the levels of text columns, which a fitted family already knows."""
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, list):
        X = np.array(X, dtype=object)  # Keeps None, numbers and text apart.
    if not ((fitted and fitted.levels) or _has_text(X)):
        # The family checks the cells, because its message can name the row and the column.
        return validate_data(
            estimator, X, reset=not fitted, accept_sparse="csr", ensure_all_finite=False
        ), {}
    import pandas as pd

    validate_data(estimator, X, reset=not fitted, skip_check_array=True)
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X, dtype=object))
    if fitted:
        return encode_frame(frame, fitted.columns, fitted.levels)
    return encode_frame(frame, column_names(X, frame.shape[1]))


def _has_text(X: Any) -> bool:
    """Whether X needs reading column by column."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return not all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in X.dtypes)
    may_have = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUT"
    return may_have and any(isinstance(cell, str) for cell in X.flat)
