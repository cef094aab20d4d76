"""Missing coordinates given the observed ones, under a quadratic form.

Rows come grouped by their pattern of missing columns. With a precision P, the missing part has
covariance inverse(P[m, m]), so the work follows the number of missing cells, not of columns.
"""

import numpy as np

from mixpipe.kernels.cholesky import factor
from mixpipe.kernels.jit import Array, inner, kernel
from mixpipe.kernels.keyed import normal, stream


@inner
def _list_missing(pattern: Array, missing: Array) -> int:
    count = 0
    for i in range(len(pattern)):
        missing[count] = i
        count += pattern[i]
    return count


@inner
def _invert(precision: Array, missing: Array, count: int, inverse: Array) -> float:
    """inverse(P[m, m]) by Gauss-Jordan sweeps (Goodnight 1979), and its log-determinant."""
    for a in range(count):
        for b in range(count):
            inverse[a, b] = precision[missing[a], missing[b]]
    log_determinant = 0.0
    for pivot in range(count):
        scale = 1 / inverse[pivot, pivot]
        log_determinant += np.log(scale)
        inverse[pivot, pivot] = 1.0
        for b in range(count):
            inverse[pivot, b] *= scale
        for a in range(count):
            if a != pivot:
                multiple, inverse[a, pivot] = inverse[a, pivot], 0.0
                for b in range(count):
                    inverse[a, b] -= multiple * inverse[pivot, b]
    return log_determinant


@kernel
def regress(
    columns: Array, patterns: Array, bounds: Array, n_cells: int, means: Array, precisions: Array
) -> tuple[Array, Array]:
    """Each component's expectation of each missing cell, and K x P conditional log-determinants.

    `columns` is D x n, and pattern p has its rows bounds[p] to bounds[p + 1]. Cells are listed
    by pattern, then column, then row.
    """
    n_components, size = means.shape
    filled, log_determinants = (
        np.empty((n_components, n_cells)),
        np.empty((n_components, len(patterns))),
    )
    missing, inverse, first = np.empty(size + 1, np.int64), np.empty((size, size)), 0
    for p in range(len(patterns)):
        count, length = _list_missing(patterns[p], missing), np.uint64(bounds[p + 1] - bounds[p])
        start = np.uint64(bounds[p])
        for k in range(n_components):
            log_determinants[k, p] = _invert(precisions[k], missing, count, inverse)
            for a in range(count):
                at = np.uint64(first + a * np.int64(length))
                for n in range(length):
                    filled[k, at + n] = means[k, missing[a]]
                for i in range(size):
                    if not patterns[p, i]:
                        slope, mean = 0.0, means[k, i]
                        for b in range(count):
                            slope -= inverse[a, b] * precisions[k, missing[b], i]
                        for n in range(length):
                            filled[k, at + n] += slope * (columns[i, start + n] - mean)
        first += count * np.int64(length)
    return filled, log_determinants


@kernel
def conditional_scatter(
    patterns: Array, pattern_of: Array, precisions: Array, responsibilities: Array
) -> Array:
    """The K x D x D sums over rows of responsibility times the missing cells' covariance."""
    n_components, size = precisions.shape[:2]
    totals, scatter = np.zeros((len(patterns), n_components)), np.zeros(precisions.shape)
    for n in range(len(pattern_of)):
        for k in range(n_components):
            totals[pattern_of[n], k] += responsibilities[k, n]
    missing, inverse = np.empty(size + 1, np.int64), np.empty((size, size))
    for p in range(len(patterns)):
        count = _list_missing(patterns[p], missing)
        for k in range(n_components):
            if totals[p, k] > 0:
                _invert(precisions[k], missing, count, inverse)
                for a in range(count):
                    for b in range(count):
                        scatter[k, missing[a], missing[b]] += totals[p, k] * inverse[a, b]
    return scatter


@kernel
def draw_missing(
    patterns: Array,
    bounds: Array,
    order: Array,
    precisions: Array,
    responsibilities: Array,
    key: int,
    filled: Array,
) -> Array:
    """Move `filled` from expectations to draws, in place, where a component has drawn the row.

    Each repeat of a row has a draw of its own: `filled` gets their mean, and the K x D x D
    result has their scatter about it.
    """
    n_components, size = precisions.shape[:2]
    missing, inverse, first = np.empty(size + 1, np.int64), np.empty((size, size)), 0
    scatter, noise, total, lower = (
        np.zeros(precisions.shape),
        np.empty(size),
        np.empty(size),
        np.empty((size, size)),
    )
    for p in range(len(patterns)):
        count, length = _list_missing(patterns[p], missing), bounds[p + 1] - bounds[p]
        for k in range(n_components if count else 0):
            _invert(precisions[k], missing, count, inverse)
            factor(inverse[:count], np.zeros(count), 0.0, lower)
            for n in range(length):
                row = order[bounds[p] + n]
                weight = responsibilities[k, row]
                own, repeats = stream(stream(key, row), -1 - k), np.int64(np.ceil(weight))
                total.fill(0.0)
                for repeat in range(repeats):
                    for a in range(count):
                        noise[a] = 0.0
                        for b in range(a + 1):
                            noise[a] += lower[a, b] * normal(own, repeat * count + b)
                        total[a] += noise[a]
                    _add_outer(scatter[k], missing[:count], noise, weight / repeats)
                if repeats:
                    _add_outer(scatter[k], missing[:count], total, -weight / repeats**2)
                    for a in range(count):
                        filled[k, first + a * length + n] += total[a] / repeats
        first += count * length
    return scatter


@inner
def _add_outer(matrix: Array, indices: Array, vector: Array, scale: float) -> None:
    for a in range(len(indices)):
        for b in range(len(indices)):
            matrix[indices[a], indices[b]] += scale * vector[a] * vector[b]
