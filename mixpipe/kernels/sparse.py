"""Products with binary rows that are stored as the positions of their ones.

Tables are indexed [k // LANES, column, k % LANES], so one addition serves LANES components.
"""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.kernels.jit import inner, kernel
from mixpipe.kernels.lanes import LANES, add, load, store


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
def add_scores(starts: Array, ones: Array, tables: Array, scores: Array) -> None:
    """scores[k, n] += component k's entries for each of row n's ones."""
    zero, result = np.zeros(LANES), np.empty(LANES)
    for group in range(len(tables)):
        table, first = tables[group], group * LANES
        for n in range(scores.shape[1]):
            total = load(zero, 0)
            for position in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                total = add(total, load(table, ones[position]))
            store(result, 0, total)
            for lane in range(min(LANES, len(scores) - first)):
                scores[first + lane, n] += result[lane]


@inner
def add_counts(starts: Array, ones: Array, tables: Array, shares: Array) -> None:
    """Component k's entry for each of row n's ones += shares[k, n]."""
    for group in range(len(tables)):
        table, first, gathered = tables[group], group * LANES, np.zeros(LANES)
        for n in range(shares.shape[1]):
            matters = False
            for lane in range(min(LANES, len(shares) - first)):
                gathered[lane] = shares[first + lane, n]
                matters |= gathered[lane] != 0
            if matters:
                share = load(gathered, 0)
                for position in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                    store(table, ones[position], add(load(table, ones[position]), share))
