"""Products with binary rows that are stored as the positions of their ones.

Tables are indexed [k // LANES, column, k % LANES], so one addition serves LANES components.
"""

import numpy as np

from mixpipe.kernels.jit import Array, inlined, inner, kernel
from mixpipe.kernels.tiles import aligned
from mixpipe.kernels.vectors import LANES, add, load_lanes, store


@kernel
def find_ones(flags: Array, count: int) -> tuple[Array, Array]:
    """The row starts and the columns of a boolean matrix's `count` ones, as in CSR."""
    starts = np.zeros(len(flags) + 1, np.int64)
    ones = np.empty(count + 1, np.uint32)
    found = 0
    for n in range(len(flags)):
        for first in range(0, flags.shape[1], 64):
            part, any_set = flags[n, first : first + 64], False
            for column in range(len(part)):
                any_set |= part[column]
            for column in range(len(part) if any_set else 0):
                ones[found] = first + column  # Written whether or not it counts: no branch.
                found += part[column]
        starts[n + 1] = found
    return starts, ones[:count]


@inner
def blank_tables(n_components: int, n_columns: int) -> Array:
    n_groups = -(-n_components // LANES)
    return aligned(n_groups * n_columns, LANES).reshape((n_groups, n_columns, LANES))


@inner
def add_scores(starts: Array, ones: Array, tables: Array, scores: Array) -> None:
    """scores[k, n] += component k's entries for each of row n's ones."""
    zero, result = np.zeros((1, LANES)), np.empty((1, LANES))
    for group in range(len(tables)):
        table, first = tables[group], group * LANES
        for n in range(len(starts) - 1):
            total = load_lanes(zero, 0, 0)
            for position in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                total = add(total, load_lanes(table, ones[position], 0))
            store(result, 0, 0, total)
            for lane in range(min(LANES, len(scores) - first)):
                scores[first + lane, n] += result[0, lane]


@inner
def add_counts(starts: Array, ones: Array, tables: Array, responsibilities: Array) -> None:
    """Component k's entry for each of row n's ones += responsibilities[k, n]."""
    for group in range(len(tables)):
        table, first, gathered = tables[group], group * LANES, np.zeros((1, LANES))
        for n in range(len(starts) - 1):
            matters = False
            for lane in range(min(LANES, len(responsibilities) - first)):
                gathered[0, lane] = responsibilities[first + lane, n]
                matters |= gathered[0, lane] != 0
            if matters:
                own = load_lanes(gathered, 0, 0)
                for position in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                    store(table, ones[position], 0, add(load_lanes(table, ones[position], 0), own))


@inlined
def count_passed(values: Array, first: int, length: int, point: float) -> int:
    """How many of so many ascending values are at most `point`."""
    start = first
    while length > 16:
        half = length >> 1
        first += half * (values[np.uint64(first + half - 1)] <= point)
        length -= half
    passed = first - start
    for index in range(np.uint64(first), np.uint64(first + length)):  # No branch to mispredict.
        passed += values[index] <= point
    return passed


@kernel
def find_levels(rows: Array, values: Array, firsts: Array) -> tuple[Array, Array, Array]:
    """Like `find_ones`, for each cell's index in its column's sorted run of `values`.

    Column i's run is from firsts[i] to firsts[i + 1]. Each row's count of other values comes last.
    """
    starts, unseen = np.zeros(len(rows) + 1, np.int64), np.zeros(len(rows))
    ones, found = np.empty(rows.size + 1, np.uint32), 0
    for n in range(len(rows)):
        for column in range(rows.shape[1]):
            cell, first = rows[n, column], firsts[column]
            index = first + count_passed(values, first + 1, firsts[column + 1] - first - 1, cell)
            ones[found], known = index, values[np.uint64(index)] == cell
            found += known
            unseen[n] += (cell == cell) & ~known
        starts[n + 1] = found
    return starts, ones[:found], unseen
