"""Arithmetic on rows that may be an array or `SparseRows`, at the cost of the cells stored."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixpipe.core.types import Array

_AXES, _ITERATIONS = 48, 4


def is_sparse(rows: Any) -> bool:
    return getattr(rows, "stays_sparse", False)


def as_dense(rows: Any) -> Array:
    return rows.toarray() if hasattr(rows, "toarray") else rows


def kept_sparse(rows: Any, family: object) -> Any:
    """A wide SciPy matrix as `SparseRows`, if the family takes them. Other rows are unchanged."""
    if is_sparse(rows) or not (hasattr(rows, "tocsr") and getattr(family, "takes_sparse", False)):
        return rows
    from mixpipe.core.sparse_rows import FEW_COLUMNS, SparseRows

    if rows.shape[1] <= FEW_COLUMNS:
        return rows
    rows = rows.tocsr()
    kept = SparseRows(rows, dtype=float, copy=not rows.has_canonical_format)
    kept.sum_duplicates()
    return kept


def cells_per_row(rows: Any) -> int:
    """How many are stored, on average."""
    return 1 + rows.nnz // max(1, rows.shape[0]) if is_sparse(rows) else rows.shape[1]


def stored(rows: Any) -> Array:
    return rows.data if is_sparse(rows) else rows


def with_stored(rows: Any, values: Array) -> Any:
    """The same rows, with other values in place of the `stored` ones."""
    if not is_sparse(rows):
        return values
    return type(rows)((values, rows.indices, rows.indptr), rows.shape)


def mapped(function: Callable[[Array], Array], rows: Any) -> Any:
    """A function of each cell, which must leave 0 as it is."""
    return with_stored(rows, function(stored(rows)))


def row_sums(rows: Any) -> Array:
    return rows @ np.ones(rows.shape[1])


def scaled(rows: Any, factors: Array) -> Any:
    """Each row times its own factor."""
    if is_sparse(rows):
        return with_stored(rows, rows.data * factors.repeat(np.diff(rows.indptr)))
    return rows * factors[:, None]


def zero_filled(rows: Any) -> Any:
    """With 0 for each missing cell."""
    missing = np.isnan(cells := stored(rows))
    return with_stored(rows, np.where(missing, 0, cells)) if missing.any() else rows


def missing_flags(rows: Any) -> Any:
    """A sparse matrix with 1 for each missing cell, or None if there is none."""
    if not (missing := np.isnan(stored(rows))).any():
        return None
    from scipy.sparse import csr_array

    flags = csr_array(with_stored(rows, missing), dtype=float, copy=True)
    flags.eliminate_zeros()
    return flags


def mean_and_variance(rows: Any, weights: Array) -> tuple[Array, Array]:
    """Those of each column's observed cells, for `SparseRows`."""
    totals = np.maximum(weights.sum() - weights @ mapped(np.isnan, rows), 1e-300)
    mean = weights @ (rows := zero_filled(rows)) / totals
    return mean, (weights @ mapped(np.square, rows) / totals - mean**2).clip(0)


def distinct(rows: Any) -> tuple[Array, Array]:
    """An order of `SparseRows` that puts equal ones together, and where each run of them begins."""
    rows = mapped(lambda cells: np.nan_to_num(cells, nan=-np.pi / np.e), rows)
    order = np.argsort(rows @ np.random.default_rng(0).normal(size=rows.shape[1]), kind="stable")
    changes = rows[order[1:]] - rows[order[:-1]]
    return order, np.flatnonzero(np.r_[True, np.diff(changes.indptr) > 0])


def principal_coordinates(rows: Any) -> Array:
    """Wide rows along their leading singular vectors, as in latent semantic analysis.

    Two documents share few words, so k-means finds topics far better there than among the words.
    This is subspace iteration (Halko, Martinsson and Tropp 2011).
    """
    if rows.shape[1] <= _AXES:
        return as_dense(rows)
    image = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], _AXES))
    for _ in range(_ITERATIONS):
        span = np.linalg.qr(image)[0]
        image = rows @ (rows.T @ span)
    squares, axes = np.linalg.eigh(span.T @ image)
    return span @ axes * np.sqrt(squares.clip(0))
