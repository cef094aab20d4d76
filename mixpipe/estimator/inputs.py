"""What `Mixture` is given, as rows of numbers."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import validate_data

from mixpipe.backends import Dask
from mixpipe.backends.dask.collections import is_collection, partitions_of
from mixpipe.core.backend import Backend
from mixpipe.core.conditional import CANNOT_IMPUTE, ConditionalFamily
from mixpipe.core.data import Data, Levels, default_names
from mixpipe.core.errors import MixpipeError, listed, require_two_axes
from mixpipe.core.frames import decode_frame, encode_frame, fill_frame, unmasked
from mixpipe.core.interchange import as_pandas, eager, like
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array
from mixpipe.estimator.known import KNOWN_COLUMN, coded, with_known
from mixpipe.mixing import Known, Logit


@contextmanager
def read_data(
    estimator: Any, X: Any, weights: Any, known: Any, backend: Backend, fitted: Specification | None
) -> Iterator[Data]:
    """The data, wherever its rows are. Those of a Dask collection stay on the cluster."""
    if isinstance(X, Data) and weights is not None:
        raise MixpipeError("A Data brings its own weights, so leave out sample_weight.")
    codes, classes = None, None
    if known is not None:
        if not (term := fitted and fitted.term(Known)) and fitted:
            raise MixpipeError("This model was fitted without known classes.")
        codes, classes = coded(known, weights, term.classes if term else None)
    if is_collection(X):
        X = by_name(X, fitted)
        if not isinstance(backend, Dask):
            raise MixpipeError("A Dask collection needs backend='dask', or `.compute()` first.")
        note_columns(estimator, X, fitted)
        names = fitted.columns if fitted else column_names(X, estimator.n_features_in_)
        with backend.connected() as client:
            rows, levels = partitions_of(
                client, X, weights, codes, names, fitted.levels if fitted else None
            )
            with rows:
                yield Data(
                    rows,
                    names + (KNOWN_COLUMN,) * (known is not None),
                    levels=levels,
                    known=classes,
                )
        return
    X = as_pandas(X)
    if _is_tensor(X):
        rows, levels, weights = _tensor_rows(estimator, X, weights, fitted), {}, None
    else:
        rows, levels = read_rows(estimator, X, fitted)
        weights = None if weights is None else np.asarray(weights, float)
    names = fitted.columns if fitted else column_names(X, rows.shape[1])
    data = X if isinstance(X, Data) else Data(rows, names, weights=weights, levels=levels)
    yield data if codes is None or classes is None else with_known(data, codes, classes)


def column_names(X: Any, count: int) -> tuple[str, ...]:
    """A frame's own labels, even if they are numbers, unless they just count the columns."""
    is_named = hasattr(X, "iloc") or isinstance(X, Data)  # Elsewhere, `columns` may be the cells.
    labels = list(X.columns if is_named else range(count))
    return default_names(count) if labels == list(range(count)) else tuple(map(str, labels))


def read_rows(estimator: Any, X: Any, fitted: Specification | None) -> tuple[Any, Levels]:
    """The rows, and the levels of text columns, which a fitted family already knows."""
    X = as_pandas(X)
    if fitted and hasattr(X, "iloc") and hasattr(estimator, "feature_names_in_"):
        X = _for_formula(X, fitted)
    if fitted and hasattr(X, "iloc") and not hasattr(estimator, "feature_names_in_"):
        # scikit-learn checks names only if they are text.
        names = column_names(X, X.shape[-1])
        if names != fitted.columns and set(names) == set(fitted.columns):
            raise MixpipeError(f"The columns must be in the fit's order: {listed(fitted.columns)}.")
    if not (fitted and fitted.levels) and (rows := _plain_rows(estimator, X, fitted)) is not None:
        return _narrowed(rows), {}
    if isinstance(X, Data):
        return _rows_of(estimator, X, fitted), X.levels
    if _is_tensor(X):
        return _tensor_rows(estimator, X, None, fitted), {}
    # As objects, None, numbers and text stay apart.
    X = np.array(X, dtype=object) if isinstance(X, list) else unmasked(X)
    if not ((fitted and fitted.levels) or _has_text(X)):
        # The family checks the cells, because its message can name the row and the column.
        rows = validate_data(
            estimator, X, reset=not fitted, accept_sparse="csr", ensure_all_finite=False
        )
        return _narrowed(rows), {}
    import pandas as pd

    note_columns(estimator, X, fitted)
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X, dtype=object))
    if fitted:
        return encode_frame(frame, fitted.columns, fitted.levels)
    return encode_frame(frame, column_names(X, frame.shape[1]))


def by_name(collection: Any, fitted: Specification | None) -> Any:
    """A Dask frame, without the columns that a regression ignores."""
    is_frame = hasattr(collection, "columns")
    if fitted and fitted.parts[0].is_conditional and is_frame:
        return collection[[name for name in fitted.columns if name in collection.columns]]
    return collection


def _for_formula(frame: Any, fitted: Specification) -> Any:
    """A regression finds its columns by name, and new rows may come without their response."""
    if not isinstance(family := fitted.family, ConditionalFamily) or frame.ndim != 2:
        return frame
    logit = fitted.term(Logit)
    covariates = [fitted.columns[index] for index in logit.columns] if logit else []
    if absent := [name for name in (*family.predictors, *covariates) if name not in frame.columns]:
        raise MixpipeError(f"The rows lack the model's column {listed(absent)}.")
    used = frame.loc[:, frame.columns.isin([*family.columns, *covariates])]
    return used.reindex(columns=list(fitted.columns))


def imputed(X: Any, family: Specification, impute: Callable[[Any], Array]) -> Any:
    """The rows that `impute` fills, in the kind of frame that X is."""
    if isinstance(family.family, ConditionalFamily):
        raise MixpipeError(CANNOT_IMPUTE)
    if is_collection(X):
        raise MixpipeError("To impute a Dask collection, map `impute` over its partitions.")
    other = eager(X)
    frame = X if other is None else as_pandas(other)
    rows = impute(frame)
    if not (hasattr(frame, "iloc") or family.levels):
        return rows
    import pandas as pd

    filled, own = pd.DataFrame(frame).copy(), family.modelled
    cells = fill_frame(
        filled.iloc[:, own], decode_frame(rows[:, own], family.family.columns, family.levels)
    )
    filled.isetitem(own, cells)
    return filled if other is None else like(X, other, filled, frame.columns[frame.isna().any()])


def _plain_rows(estimator: Any, X: Any, fitted: Specification | None) -> Array | None:
    """X, if it surely passes scikit-learn's checks, which cost more than scoring 300 rows."""
    names = getattr(estimator, "feature_names_in_", None)
    labels = X.columns.tolist() if hasattr(X, "iloc") and X.ndim == 2 else []
    if not fitted and {*map(type, labels)} == {str} and X.columns.is_unique and not _has_text(X):
        names, X = np.array(labels, dtype=object), X.to_numpy()
    elif names is not None:
        X = X.to_numpy() if fitted and labels == [*names] else None
    is_matrix = type(X) is np.ndarray or (issparse(X) and X.format == "csr")
    if not (is_matrix and X.ndim == 2 and all(X.shape) and X.dtype.kind in "biuf"):
        return None
    if not fitted:
        estimator.n_features_in_ = X.shape[1]
        if names is not None:
            estimator.feature_names_in_ = names
    return X if X.shape[1] == estimator.n_features_in_ else None


def _narrowed(rows: Any) -> Any:
    """A sparse matrix of ones as flags, whose blocks are an eighth of the size."""
    if issparse(rows) and rows.has_canonical_format and (rows.data == 1).all():
        return csr_array((np.ones(len(rows.data), bool), rows.indices, rows.indptr), rows.shape)
    return rows


def note_columns(estimator: Any, X: Any, fitted: Specification | None) -> None:
    """Record their names and number, or check them against the fit's, and read no cell."""
    require_two_axes(X.ndim)
    if is_collection(X):
        if np.isnan(X.shape[1]):
            raise MixpipeError("This Dask array's columns are uncounted: `compute_chunk_sizes()`.")
        X = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))
    validate_data(estimator, X, reset=not fitted, skip_check_array=True)


def _rows_of(estimator: Any, data: Data, fitted: Specification | None) -> Any:
    import pandas as pd

    if fitted and (data.own_columns, data.levels) != (fitted.columns, fitted.levels):
        raise MixpipeError("This Data has other columns or levels than the model was fitted to.")
    names = data.own_columns if data.has_names else range(len(data.own_columns))
    note_columns(estimator, pd.DataFrame(columns=names), fitted)
    if (
        fitted
        and data.known is not None
        and not np.array_equal(data.known, getattr(fitted.term(Known), "classes", ()))
    ):
        raise MixpipeError("This Data has other known classes than the model was fitted to.")
    return data.rows


def _tensor_rows(estimator: Any, X: Any, weights: Any, fitted: Specification | None) -> Any:
    from mixpipe.backends.gpu.tensors import TensorRows

    note_columns(estimator, X, fitted)
    return TensorRows(X, weights)


def _is_tensor(X: Any) -> bool:
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].Tensor)


def _has_text(X: Any) -> bool:
    """Whether X needs reading column by column."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return not all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in X.dtypes)
    may_have = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUT"
    return may_have and any(isinstance(cell, str) for cell in X.flat)
