"""Where a block's missing cells are, with its rows grouped by their pattern of them."""

from typing import NamedTuple, Self

import numpy as np

from mixpipe.core.types import Array


def is_ordinary(rows: Array) -> bool:
    """True only if every cell is a number below 1e150, found in one read with no copy."""
    if rows.dtype.kind != "f":
        return True
    cells = rows.ravel("K")
    return float(np.vdot(cells, cells)) < 1e300


class MissingCells(NamedTuple):
    patterns: Array
    """P x D: which columns are missing."""
    pattern_of: Array
    """Each row's pattern."""
    order: Array
    bounds: Array
    columns: Array
    """The values as D x B in that `order`, with pattern p's rows at bounds[p] to bounds[p + 1]."""
    cells: Array
    """For each missing cell in row order: its row, its column, and its index in a list that
    runs by pattern, then column, then row."""

    @classmethod
    def find(cls, values: Array) -> Self | None:
        if is_ordinary(values) or not (missing := np.isnan(values)).any():
            return None
        packed = np.packbits(missing, axis=1)
        order = np.lexsort(packed.T)
        begins = np.r_[True, (packed[order[1:]] != packed[order[:-1]]).any(axis=1)]
        pattern_of, bounds = np.empty(len(values), np.int64), np.flatnonzero(np.r_[begins, True])
        pattern_of[order] = begins.cumsum() - 1
        rows, columns = np.nonzero(missing)
        indices = np.empty(len(rows), np.int64)
        keys = pattern_of[rows] * values.shape[1] + columns
        indices[np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")] = np.arange(
            len(rows)
        )
        cells = np.column_stack([rows, columns, indices]).astype(np.uint32)
        return cls(missing[order[begins]], pattern_of, order, bounds, values[order].T.copy(), cells)
