"""Between quadratic forms and their expansion into 1, x and the products of pairs of x."""

import numpy as np

from mixpipe.kernels.jit import Array, dot, kernel

_ROUNDING = 8 * np.finfo(float).eps


@kernel
def quadratic_coefficients(
    means: Array, whiteners: Array, offsets: Array, centre: Array, pairs: Array
) -> tuple[Array, float]:
    """offset - |(x - mean) U|^2 / 2 expanded about `centre`, and the largest term that cancels.

    `whiteners` is K x D x D, or K x D x 1 for diagonal ones.
    """
    n_components, size = means.shape
    diagonal = whiteners.shape[2] == 1
    coefficients = np.zeros((n_components, 1 + size + len(pairs)))
    cancelled = 0.0
    for k in range(n_components):
        coefficients[k, 0] = offsets[k]
        for pair in range(len(pairs)):
            i, j = pairs[pair, 0], pairs[pair, 1]
            skip = 0 if diagonal else j
            precision = dot(
                whiteners[k, i, skip:], whiteners[k, j, skip:], 1 if diagonal else size - j
            )
            term = -0.5 * precision if i == j else -precision
            first, second = means[k, i] - centre[i], means[k, j] - centre[j]
            coefficients[k, 0] += term * first * second
            coefficients[k, 1 + i] -= term * second
            coefficients[k, 1 + j] -= term * first
            coefficients[k, 1 + size + pair] = term
            if i == j:
                # Rows lie about a standard deviation from the mean, even if that is at the centre.
                slender = 0.0 if diagonal else 1 / whiteners[k, i, i] ** 2
                cancelled = max(cancelled, precision * (first * first + slender))
    return coefficients, cancelled


@kernel
def moments(sums: Array, origins: Array, pairs: Array) -> Array:
    """Rows of [count, mean, covariance] from sums of features about 1 x D or K x D origins."""
    n_components, size = len(sums), origins.shape[1]
    diagonal = len(pairs) == size
    result = np.zeros((n_components, 1 + size + (size if diagonal else size * size)))
    for k in range(n_components):
        result[k, 0] = sums[k, 0]
        scale = 1 / sums[k, 0] if sums[k, 0] > 0 else 0.0
        for i in range(size):
            result[k, 1 + i] = origins[k % len(origins), i] + sums[k, 1 + i] * scale
        spread = result[k, 1 + size :]
        for pair in range(len(pairs)):
            i, j = pairs[pair, 0], pairs[pair, 1]
            shift = (sums[k, 1 + i] * scale) * (sums[k, 1 + j] * scale)
            value = sums[k, 1 + size + pair] * scale - shift
            if i == j:  # A variance lost to cancellation errs high, and the next pass mends it.
                value += _ROUNDING * shift
            if diagonal:
                spread[i] = value
            else:
                spread[i * size + j] = spread[j * size + i] = value
    return result
