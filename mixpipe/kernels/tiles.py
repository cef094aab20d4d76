"""Tiles: a few strips of rows, laid out columns by rows so that arithmetic runs along the rows."""

import numpy as np

from mixpipe.kernels.jit import Array, inner
from mixpipe.kernels.vectors import LANES, STRIP, WIDTH, transpose


@inner
def aligned(n_rows: int, n_columns: int) -> Array:
    """Zeros that begin on a cache line, so that no vector load straddles two."""
    room = np.zeros(n_rows * n_columns + LANES)
    skip = -(np.int64(room.ctypes.data) // 8) % LANES
    return room[skip : skip + n_rows * n_columns].reshape((n_rows, n_columns))


@inner
def tile_length(n_rows: int, height: int) -> int:
    """Even tiles of whole strips. Not a power of two, at which rows share lines of the cache."""
    n_tiles = max(1, -(-n_rows // (224 if height <= 48 else 96)))
    return max(1, -(-n_rows // (n_tiles * STRIP))) * STRIP


@inner
def lay_out(rows: Array, tile: Array) -> None:
    """tile[:D, :N] = rows.T. The tile needs WIDTH more lines, which get rubbish."""
    n_rows, size = rows.shape
    # A square may reach into the rows that follow it, so those must exist.
    squared = max(0, n_rows - 2 * (size % WIDTH > 0)) // WIDTH * WIDTH * (size > 2)
    for n in range(0, squared, WIDTH):
        for column in range(0, size, WIDTH):
            transpose(rows, n, column, tile)
    rest = rows[squared:]
    for column in range(size):
        line = tile[column, squared:]
        for n in range(len(rest)):
            line[n] = rest[n, column]
