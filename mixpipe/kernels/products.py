"""The two matrix products of a pass, on tiles whose length is a multiple of STRIP.

BLAS first copies its operands, which for so few components takes as long as multiplying them.
Both work on four rows of `left` at once; the last row stands in for any that are lacking.
"""

from mixpipe.kernels.jit import Array, inner
from mixpipe.kernels.vectors import (
    PARTS,
    STRIP,
    WIDTH,
    add,
    load_down,
    load_parts,
    load_strip,
    load_vector,
    multiply_add,
    spread,
    store,
    totals,
)


@inner
def multiply(left: Array, first: int, right: Array, result: Array, lower: bool) -> None:
    """left[:, first:first + len(right)] @ right, added to `result` unless `first` is 0.

    With `lower`, left is taken to be zero above its diagonal.
    """
    last = len(left) - 1
    for n in range(0, right.shape[1], STRIP):
        for i in range(0, len(left), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = spread(0.0)
            if first:
                a, b = load_strip(result, i, n), load_strip(result, j, n)
                c, d = load_strip(result, k, n), load_strip(result, m, n)
            for f in range(m + 1 if lower else len(right)):
                strip = load_strip(right, f, n)
                a = multiply_add(spread(left[i, first + f]), strip, a)
                b = multiply_add(spread(left[j, first + f]), strip, b)
                c = multiply_add(spread(left[k, first + f]), strip, c)
                d = multiply_add(spread(left[m, first + f]), strip, d)
            store(result, i, n, a)
            store(result, j, n, b)
            store(result, k, n, c)
            store(result, m, n, d)


@inner
def add_products(left: Array, right: Array, result: Array, first: int, lower: bool) -> None:
    """result[:, first:] += left @ right.T. Up to three more rows and columns get rubbish.

    With `lower`, it leaves out most of what is above the diagonal.
    """
    last = len(left) - 1
    for f in range(0, len(right), PARTS):
        for i in range(f // 4 * 4 if lower else 0, len(left), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = spread(0.0)
            for n in range(0, right.shape[1], WIDTH):
                strip = load_down(right, f, n)
                a = multiply_add(spread(load_vector(left, i, n)), strip, a)
                b = multiply_add(spread(load_vector(left, j, n)), strip, b)
                c = multiply_add(spread(load_vector(left, k, n)), strip, c)
                d = multiply_add(spread(load_vector(left, m, n)), strip, d)
            column = first + f
            store(result, i, column, add(load_parts(result, i, column), totals(a)))
            store(result, i + 1, column, add(load_parts(result, i + 1, column), totals(b)))
            store(result, i + 2, column, add(load_parts(result, i + 2, column), totals(c)))
            store(result, i + 3, column, add(load_parts(result, i + 3, column), totals(d)))
