"""Quadratic forms taken about each component's own mean: exact however far that lies."""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.kernels.jit import dot, kernel

_TILE = 256


@kernel
def distances(values: Array, means: Array, whiteners: Array) -> Array:
    """K x B squared lengths of (x - mean) U, where U is D x D, or D x 1 for a diagonal."""
    n_rows, size = values.shape
    result = np.empty((len(means), n_rows))
    diagonal = whiteners.shape[2] == 1
    for start in range(0, n_rows, _TILE):
        count = min(_TILE, n_rows - start)
        offsets, white = np.empty((count, size)), np.empty((count, size))
        for k in range(len(means)):
            for n in range(count):
                for i in range(size):
                    offsets[n, i] = values[start + n, i] - means[k, i]
            if diagonal:
                for n in range(count):
                    for i in range(size):
                        white[n, i] = offsets[n, i] * whiteners[k, i, 0]
            else:
                np.dot(offsets, whiteners[k], white)
            for n in range(count):
                result[k, start + n] = dot(white[n], white[n], size)
    return result


@kernel
def centred_sums(values: Array, origins: Array, pairs: Array, shares: Array) -> Array:
    """Sums of shares times [1, x, products of pairs of x], with x taken from each origin."""
    n_rows, size = values.shape
    diagonal = len(pairs) == size
    sums = np.zeros((len(origins), 1 + size + len(pairs)))
    gathered = np.empty((_TILE, size))
    for k in range(len(origins)):
        count = 0
        for n in range(n_rows):
            if shares[k, n] > 0:  # Far-apart components share no rows, so most are skipped.
                sums[k, 0] += shares[k, n]
                root = np.sqrt(shares[k, n])
                for i in range(size):
                    gathered[count, i] = root * (values[n, i] - origins[k, i])
                    sums[k, 1 + i] += root * gathered[count, i]
                if diagonal:
                    for i in range(size):
                        sums[k, 1 + size + i] += gathered[count, i] ** 2
                else:
                    count += 1
            if count == _TILE or (count and n == n_rows - 1):
                scatter = np.dot(gathered[:count].T, gathered[:count])
                for pair in range(len(pairs)):
                    sums[k, 1 + size + pair] += scatter[pairs[pair, 0], pairs[pair, 1]]
                count = 0
    return sums
