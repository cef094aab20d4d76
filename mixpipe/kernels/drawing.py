"""Rows drawn from their own components, with no sorting of the rows by component."""

import numpy as np

from mixpipe.kernels.jit import Array, kernel
from mixpipe.kernels.keyed import normal, uniform
from mixpipe.kernels.sparse import count_passed


@kernel
def draw_levels(bounds: Array, labels: Array, key: int) -> Array:
    """N x D levels, from K x D x L cumulative probabilities."""
    (n_components, size, n_levels), flat = bounds.shape, bounds.reshape(-1)
    levels, points = np.zeros(len(labels) * size, np.int64), np.empty(len(labels) * size)
    for index in range(len(points)):
        points[index] = uniform(key, index)
    if n_components * size == 1 and n_levels < 100:  # One table, so this vectorises.
        for level in range(n_levels - 1):
            bound = flat[level] / flat[-1]
            for index in range(len(points)):
                levels[index] += bound <= points[index]
        return levels.reshape((len(labels), size))
    for n in range(len(labels)):
        for column in range(size):
            first, cell = (labels[n] * size + column) * n_levels, np.uint64(n * size + column)
            point = points[cell] * flat[np.uint64(first + n_levels - 1)]
            levels[cell] = count_passed(flat, first, n_levels - 1, point)
    return levels.reshape((len(labels), size))


@kernel
def draw_normals(means: Array, roots: Array, labels: Array, key: int) -> Array:
    """mean + L z for each row, with K x D x D lower-triangular L, or K x D x 1 for a diagonal."""
    size = means.shape[1]
    cells = np.empty(len(labels) * size)
    for index in range(len(cells)):
        cells[index] = normal(key, index)
    rows = cells.reshape((len(labels), size))
    for n in range(len(labels)):
        k = np.uint64(labels[n])
        if roots.shape[2] == 1:
            for i in range(size):
                rows[n, i] = means[k, i] + roots[k, i, 0] * rows[n, i]
            continue
        for i in range(size - 1, -1, -1):
            total = means[k, np.uint64(i)]
            for j in range(i + 1):
                total += roots[k, np.uint64(i), j] * rows[n, j]
            rows[n, np.uint64(i)] = total
    return rows
