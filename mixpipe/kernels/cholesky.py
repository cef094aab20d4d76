"""Factorisations of a stack of small matrices, where calling LAPACK costs more than the work."""

import numpy as np

from mixpipe.kernels.jit import Array, dot, inner, kernel

_CONDITION = 1e-13  # A direction thinner than this fraction of a variance is lost to rounding.


@inner
def factor(matrix: Array, floor: Array, shrink: float, lower: Array) -> bool:
    """The Cholesky factor of `matrix` with its diagonal lowered, if that is positive definite."""
    for i in range(len(matrix)):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - dot(lower[i], lower[j], j)) / lower[j, j]
        pivot = matrix[i, i] * (1 - shrink) - floor[i] - dot(lower[i], lower[i], i)
        if not pivot > 0:
            return False
        lower[i, i] = np.sqrt(pivot)
    return True


@kernel
def exceeds_floor(matrices: Array, floor: Array) -> Array:
    """Which matrices are safely positive definite after diag(floor) is taken from them."""
    above, lower = np.empty(len(matrices), np.bool_), np.empty(matrices.shape[1:])
    for k in range(len(matrices)):
        above[k] = factor(matrices[k], floor, _CONDITION, lower)
    return above


@kernel
def whiten(covariances: Array) -> tuple[Array, Array]:
    """Upper-triangular U with U U' = inverse(covariance), and ln |U|; NaN where there is none."""
    size = covariances.shape[1]
    whiteners, log_determinants = np.zeros(covariances.shape), np.zeros(len(covariances))
    lower, no_floor = np.empty((size, size)), np.zeros(size)
    for k in range(len(covariances)):
        if not factor(covariances[k], no_floor, 0.0, lower):
            log_determinants[k] = np.nan
            continue
        for i in range(size):
            row = whiteners[k, i]
            row[i] = 1 / lower[i, i]
            log_determinants[k] += np.log(row[i])
            for j in range(i + 1, size):
                row[j] = -dot(lower[j, i:], row[i:], j - i) / lower[j, j]
    return whiteners, log_determinants
