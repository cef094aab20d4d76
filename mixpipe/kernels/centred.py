"""Quadratic forms taken about each component's own mean: exact however far that lies.

`cells` has a line (row, column, place) for each missing cell, in row order, and component k
takes `filled[k, place]` as its value.
"""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.kernels.jit import dot, inner, kernel
from mixpipe.kernels.lanes import aligned

_TILE = 256


@inner
def _cut(values: Array, cells: Array, start: int, first_cell: int) -> tuple[Array, int]:
    """The next rows as D x B, and where their missing cells end."""
    tile = aligned(values.shape[1], min(_TILE, len(values) - start))
    for i in range(len(tile)):
        for n in range(tile.shape[1]):
            tile[i, n] = values[start + n, i]
    while first_cell < len(cells) and cells[first_cell, 0] < start + _TILE:
        first_cell += 1
    return tile, first_cell


@inner
def _subtract(tile: Array, origin: Array, cells: Array, filled: Array, offsets: Array) -> None:
    for cell in range(len(cells)):
        tile[cells[cell, 1], cells[cell, 0] % _TILE] = filled[cells[cell, 2]]
    for i in range(len(tile)):
        for n in range(tile.shape[1]):
            offsets[i, n] = tile[i, n] - origin[i]


@kernel
def distances(values: Array, cells: Array, filled: Array, means: Array, whiteners: Array) -> Array:
    """K x B squared lengths of (x - mean) U, where U is D x D, or D x 1 for a diagonal."""
    result, last = np.zeros((len(means), len(values))), np.int64(0)
    diagonal = whiteners.shape[2] == 1
    for start in range(0, len(values), _TILE):
        first = last
        tile, last = _cut(values, cells, start, first)
        offsets, white = aligned(*tile.shape), aligned(*tile.shape)
        for k in range(len(means)):
            _subtract(tile, means[k], cells[first:last], filled[k], white if diagonal else offsets)
            if not diagonal:
                np.dot(whiteners[k].T, offsets, white)
            lengths = result[k, start : start + _TILE]
            for i in range(len(tile)):
                scale = whiteners[k, i, 0] ** 2 if diagonal else 1.0
                for n in range(len(lengths)):
                    lengths[n] += scale * white[i, n] * white[i, n]
    return result


@inner
def _held(matrix: Array, shares: Array, count: int) -> Array:
    """The `count` columns that have a share."""
    result, kept = np.empty((len(matrix), count)), 0
    for n in range(len(shares)):
        if shares[n] > 0:
            for i in range(len(matrix)):
                result[i, kept] = matrix[i, n]
            kept += 1
    return result


@kernel
def centred_sums(
    values: Array, cells: Array, filled: Array, origins: Array, pairs: Array, shares: Array
) -> Array:
    """Sums of shares times [1, x, products of pairs of x], with x taken from each origin."""
    size, last = values.shape[1], np.int64(0)
    sums = np.zeros((len(origins), 1 + size + len(pairs)))
    for start in range(0, len(values), _TILE):
        first = last
        tile, last = _cut(values, cells, start, first)
        offsets, weighted, length = aligned(*tile.shape), aligned(*tile.shape), tile.shape[1]
        ones = np.ones(length)
        for k in range(len(origins)):
            own, count = shares[k, start : start + _TILE], np.int64(0)
            for n in range(length):
                count += own[n] > 0
            if not count:
                continue
            _subtract(tile, origins[k], cells[first:last], filled[k], offsets)
            sums[k, 0] += dot(own, ones, length)
            for i in range(size):
                for n in range(length):
                    weighted[i, n] = own[n] * offsets[i, n]
                sums[k, 1 + i] += dot(weighted[i], ones, length)
            products = sums[k, 1 + size :]
            if len(pairs) <= 5 * size:  # Too few for BLAS to repay the call.
                for pair in range(len(pairs)):
                    products[pair] += dot(weighted[pairs[pair, 0]], offsets[pairs[pair, 1]], length)
                continue
            left, right = weighted, offsets
            if 4 * count < length:  # In many columns, components share few rows.
                left, right = _held(weighted, own, count), _held(offsets, own, count)
            scatter = np.dot(left, right.T)
            for pair in range(len(pairs)):
                products[pair] += scatter[pairs[pair, 0], pairs[pair, 1]]
    return sums
