"""A sparse matrix that the readers of rows leave sparse. SciPy's is slow to import."""

from typing import Any

from scipy.sparse import csr_array

from mixpipe.core.types import Array

FEW_COLUMNS = 64


class SparseRows(csr_array):
    """Floats in canonical order. A few whole columns, such as covariates, come out as an array."""

    stays_sparse = True

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        is_narrow = isinstance(key, tuple) and (found.ndim == 1 or found.shape[1] <= FEW_COLUMNS)
        return found.toarray() if is_narrow else found

    def take(self, indices: Array, axis: int) -> Any:
        return self[:, indices] if axis else self[indices]
