"""Rows drawn from their own components, with no sorting of the rows by component."""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.kernels.jit import kernel
from mixpipe.kernels.keyed import normal, uniform


@kernel
def draw_levels(bounds: Array, labels: Array, key: int) -> Array:
    """N x D levels, from K x D x L cumulative probabilities, by bisection without branches."""
    size = bounds.shape[1]
    levels, points = np.empty((len(labels), size), np.int64), np.empty(len(labels) * size)
    for place in range(len(points)):
        points[place] = uniform(key, place)
    for n in range(len(labels)):
        k = np.uint64(labels[n])
        for column in range(size):
            level, left = 0, bounds.shape[2]
            point = points[np.uint64(n * size + column)] * bounds[k, column, left - 1]
            while left > 1:
                half = left >> 1
                level += half * (bounds[k, column, np.uint64(level + half - 1)] <= point)
                left -= half
            levels[n, column] = level
    return levels


@kernel
def draw_normals(means: Array, roots: Array, labels: Array, key: int) -> Array:
    """mean + L z for each row, with K x D x D lower-triangular L, or K x D x 1 for a diagonal."""
    size = means.shape[1]
    cells = np.empty(len(labels) * size)
    for place in range(len(cells)):
        cells[place] = normal(key, place)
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
