"""Weighted k-means on points laid out D x N, with its random numbers handed in."""

import numpy as np

from mixpipe.kernels.jit import Array, dot, inner, kernel


@inner
def _measure(points: Array, centre: Array, result: Array) -> None:
    for n in range(len(result)):
        result[n] = 0.0
    for i in range(len(points)):
        for n in range(len(result)):
            result[n] += (points[i, n] - centre[i]) ** 2


@kernel
def seed_centres(points: Array, weights: Array, uniforms: Array) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007).

    Each row of `uniforms` draws candidates for a centre, and the best stays.
    """
    size, n_points = points.shape
    centres, candidate = np.empty((len(uniforms), size)), np.empty(size)
    nearest, trial, best = np.ones(n_points), np.empty(n_points), np.ones(n_points)
    for k in range(len(uniforms)):
        total, lowest = dot(weights, nearest, n_points), np.inf
        for attempt in range(uniforms.shape[1] if k else 1):
            left, chosen = uniforms[k, attempt] * total, 0
            while chosen < n_points - 1 and left >= weights[chosen] * nearest[chosen]:
                left -= weights[chosen] * nearest[chosen]
                chosen += 1
            for i in range(size):
                candidate[i] = points[i, chosen]
            _measure(points, candidate, trial)
            for n in range(n_points if k else 0):
                trial[n] = nearest[n] if nearest[n] < trial[n] else trial[n]
            cost = dot(weights, trial, n_points)
            if cost < lowest * (1 - 1e-9):  # Rounding must not settle a tie.
                lowest, best, trial = cost, trial, best
                for i in range(size):
                    centres[k, i] = candidate[i]
        nearest, best = best, nearest
    return centres


@kernel
def lloyd(points: Array, weights: Array, centres: Array, max_iter: int) -> Array:
    """Each point's cell after Lloyd's (1982) iterations, which move `centres` in place."""
    size, n_points = points.shape
    labels, previous = np.zeros(n_points, np.int64), np.zeros(n_points, np.int64)
    nearest, trial = np.empty(n_points), np.empty(n_points)
    for _ in range(max_iter):
        _measure(points, centres[0], nearest)
        for n in range(n_points):
            previous[n], labels[n] = labels[n], 0
        for k in range(1, len(centres)):
            _measure(points, centres[k], trial)
            for n in range(n_points):
                closer = trial[n] < nearest[n] * (1 - 1e-9)
                labels[n] = k if closer else labels[n]
                nearest[n] = trial[n] if closer else nearest[n]
        counts, sums, moved = np.zeros(len(centres)), np.zeros((size, len(centres))), 0
        for n in range(n_points):
            counts[labels[n]] += weights[n]
            moved += labels[n] != previous[n]
        if not moved:
            break
        for i in range(size):
            for n in range(n_points):
                sums[i, labels[n]] += weights[n] * points[i, n]
            for k in range(len(centres)):
                if counts[k] > 0:
                    centres[k, i] = sums[i, k] / counts[k]
    return labels
