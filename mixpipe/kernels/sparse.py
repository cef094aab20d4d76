"""Products with binary rows that are stored as the positions of their ones."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mixpipe.core.types import Array
from mixpipe.kernels.jit import inner, kernel

LANES = 4
"""Components are padded to a multiple of this, and added a vector at a time."""


@intrinsic
def _add_lanes(context: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """target.flat[at : at + LANES] += source.flat[start : start + LANES], as one instruction.

    Left to itself, LLVM guards each such short loop with checks that cost more than the sum.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(i: int) -> Any:
            data = context.make_array(signature.args[i])(context, builder, arguments[i]).data
            vector = ir.VectorType(ir.DoubleType(), LANES)
            return builder.bitcast(builder.gep(data, [arguments[i + 1]]), vector.as_pointer())

        total = builder.fadd(builder.load(address(0), align=8), builder.load(address(2), align=8))
        builder.store(total, address(0), align=8)

    return types.void(target, types.intp, source, types.intp), generate


@kernel
def find_ones(flags: Array, count: int) -> tuple[Array, Array]:
    """The row starts and the columns of a boolean matrix's `count` ones, as in CSR."""
    starts = np.zeros(len(flags) + 1, np.int64)
    ones = np.empty(count + 1, np.uint32)
    found = 0
    for n in range(len(flags)):
        for column in range(flags.shape[1]):
            ones[found] = column  # Written whether or not it counts: no branch to mispredict.
            found += flags[n, column]
        starts[n + 1] = found
    return starts, ones[:count]


@inner
def add_scores(starts: Array, ones: Array, table: Array, scores: Array, row: Array) -> None:
    """scores[k, n] += the sum of table[column, k] over row n's ones."""
    width = table.shape[1]
    for n in range(scores.shape[1]):
        for k in range(width):
            row[k] = 0.0
        for position in range(starts[n], starts[n + 1]):
            for k in range(0, width, LANES):
                _add_lanes(row, k, table, ones[position] * width + k)
        for k in range(len(scores)):
            scores[k, n] += row[k]


@inner
def add_counts(starts: Array, ones: Array, table: Array, shares: Array, row: Array) -> None:
    """table[column, k] += shares[k, n] for each of row n's ones."""
    width = table.shape[1]
    for n in range(shares.shape[1]):
        for k in range(len(shares)):
            row[k] = shares[k, n]
        for position in range(starts[n], starts[n + 1]):
            for k in range(0, width, LANES):
                _add_lanes(table, ones[position] * width + k, row, k)
