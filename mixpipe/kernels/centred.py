"""Quadratic forms taken about each component's own mean: exact however far that lies.

`cells` has a line (row, column, index) for each missing cell, in row order, and component k
takes `filled[k, index]` as its value.
"""

import numpy as np

from mixpipe.kernels.jit import Array, dot, inner, kernel
from mixpipe.kernels.products import add_products, multiply
from mixpipe.kernels.tiles import aligned, lay_out, tile_length
from mixpipe.kernels.vectors import WIDTH

_WIDE = 16  # Columns from which the products outweigh all else.
_NEAR = 1000  # Standard deviations, within which a shared origin costs three digits at most.


@inner
def _cut(values: Array, cells: Array, start: int, first_cell: int, tile: Array) -> int:
    """Fill the D x B tile with the next rows, and return where their missing cells end."""
    rows = values[start : start + tile.shape[1]]
    lay_out(rows, tile)
    while first_cell < len(cells) and cells[first_cell, 0] < start + len(rows):
        first_cell += 1
    return first_cell


@inner
def _subtract(
    tile: Array, start: int, origin: Array, cells: Array, filled: Array, offsets: Array
) -> None:
    for cell in range(len(cells)):
        tile[cells[cell, 1], np.uint64(cells[cell, 0] - start)] = filled[cells[cell, 2]]
    for i in range(len(offsets)):
        for n in range(tile.shape[1]):
            offsets[i, n] = tile[i, n] - origin[i]


@inner
def _shifts(means: Array, whiteners: Array, wanted: bool) -> Array:
    """If all share one whitener, rows are whitened once: then the means, as seen from the first."""
    flat, size = whiteners.reshape(-1), means.shape[1]
    for index in range(size * size, len(flat) if wanted else 0):
        wanted &= flat[index] == flat[index - size * size]
    shifts = np.zeros((len(means) if wanted else 0, size))
    for k in range(1, len(shifts)):
        for i in range(size):
            for j in range(i + 1):
                shifts[k, i] += whiteners[0, i, j] * (means[k, j] - means[0, j])
            wanted &= abs(shifts[k, i]) < _NEAR
    return shifts[: len(shifts) * wanted]


@kernel
def distances(values: Array, cells: Array, filled: Array, means: Array, whiteners: Array) -> Array:
    """K x B squared lengths of W (x - mean), with W lower-triangular, or a D x 1 diagonal."""
    (n_rows, size), diagonal, last = values.shape, whiteners.shape[2] == 1, np.int64(0)
    length, result = tile_length(n_rows, 3 * size), np.zeros((len(means), n_rows))
    tile, offsets = aligned(size + WIDTH, length), aligned(size, length)
    white = offsets if diagonal else aligned(size, length)
    shifts = _shifts(means, whiteners, size >= _WIDE and not (diagonal or len(cells)))
    for start in range(0, n_rows, length):
        first, last = last, _cut(values, cells, start, last, tile)
        for k in range(len(means)):
            if k == 0 or not len(shifts):
                _subtract(tile, start, means[k], cells[first:last], filled[k], offsets)
                if not diagonal:
                    multiply(whiteners[k], 0, offsets, white, True)
            lengths = result[k, start : start + length]
            for i in range(size):
                scale = whiteners[k, i, 0] ** 2 if diagonal else 1.0
                shift = shifts[k, i] if len(shifts) else 0.0
                for n in range(len(lengths)):
                    lengths[n] += scale * (white[i, n] - shift) ** 2
    return result


@inner
def _held(matrix: Array, indices: Array, room: Array) -> Array:
    """These columns, and zeros up to a whole vector, laid out in `room`."""
    length = -(-len(indices) // WIDTH) * WIDTH
    result = room.reshape(-1)[: len(matrix) * length].reshape((len(matrix), length))
    for i in range(len(matrix)):
        for n in range(length):
            result[i, n] = matrix[i, indices[n]] if n < len(indices) else 0.0
    return result


@kernel
def centred_sums(
    values: Array,
    cells: Array,
    filled: Array,
    origins: Array,
    pairs: Array,
    responsibilities: Array,
) -> Array:
    """Sums of responsibility times [1, x, products of pairs of x], with x from each origin."""
    (n_rows, size), last = values.shape, np.int64(0)
    length, diagonal = tile_length(n_rows, np.int64(0)), len(pairs) == size
    sums = np.zeros((len(origins), 1 + size + len(pairs)))
    side = 0 if diagonal else size + 3
    scatters = aligned(len(origins) * side, side).reshape((len(origins), side, side))
    tile, offsets, room = (
        aligned(size + WIDTH, length),
        aligned(size, length),
        aligned(size, length),
    )
    weighted, indices = aligned(1 if diagonal else size, length), np.empty(length, np.uint64)
    ones, own = np.ones(length), np.empty(length)
    for start in range(0, n_rows, length):
        first, last = last, _cut(values, cells, start, last, tile)
        for k in range(len(origins)):
            count, n_own = np.int64(0), min(length, n_rows - start)
            for n in range(length):
                own[n] = responsibilities[k, start + n] if n < n_own else 0.0
            for n in range(length):
                count += own[n] > 0
            if not count:
                continue
            _subtract(tile, start, origins[k], cells[first:last], filled[k], offsets)
            right = offsets
            if size >= _WIDE and 2 * count < length:  # In many columns, components share few rows.
                count = np.int64(0)
                for n in range(length):
                    responsibility = own[n]
                    own[n], indices[count] = 0.0, n
                    own[count] = responsibility
                    count += responsibility > 0
                right = _held(offsets, indices[:count], room)
            used = right.shape[1]
            left = weighted.reshape(-1)[: len(weighted) * used].reshape((len(weighted), used))
            sums[k, 0] += dot(own, ones, used)
            for i in range(size):
                line = left[0 if diagonal else i]
                for n in range(used):
                    line[n] = own[n] * right[i, n]
                sums[k, 1 + i] += dot(line, ones, used)
                if diagonal:
                    sums[k, 1 + size + i] += dot(line, right[i], used)
            if not diagonal:
                add_products(left, right, scatters[k], 0, True)
    for k in range(0 if diagonal else len(origins)):
        for pair in range(len(pairs)):
            sums[k, 1 + size + pair] = scatters[k, pairs[pair, 1], pairs[pair, 0]]
    return sums
