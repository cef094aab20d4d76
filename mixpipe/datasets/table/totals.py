"""Rows that are no data: totals and notes below a table, and subtotals within it."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from mixpipe.core.types import Array
from mixpipe.datasets.table.spellings import MISSING, flags, is_numeric, loose_numbers, tidied

_TOTAL = r"(?i)total|summe|gesamt|\bsum\b"
_SUMMARY = re.compile(
    rf"{_TOTAL}|^(average|avg|mean|mittelwert|moyenne|media|median|min|max|minimum|maximum"
    r"|count|n|sd|se|variance|st(an)?d(ard)?\.? ?dev(iation)?)\W*$"
)
_LONGEST_FOOT = 20


def find_foot(tail: pa.Table, above: Callable[[int], Iterable[pa.Table]]) -> list[str]:
    """The first cell of each row of the foot. Notes go by their looks, and totals by their sums.

    `above` goes through all the rows that come before one of the `tail`.
    """
    texts = np.array([tidied(cells).to_pylist() for cells in tail], object).T
    numbers, suspects = np.column_stack([*map(loose_numbers, tail)]), {}
    end = len(tail)
    for row in range(end - 1, max(0, end - _LONGEST_FOOT), -1):
        filled = np.flatnonzero(texts[row] != "")
        new = [at for at in filled if texts[row, at] not in texts[:row, at]]
        called = any(_SUMMARY.search(texts[row, at]) for at in new)
        before = np.nan_to_num(numbers[:row], posinf=0, neginf=0)
        least = np.maximum(2 * abs(before).max(axis=0), 0.99 * before.sum(axis=0))
        if len(filled) == len(new) == 1 < tail.num_columns and _is_note(texts[: row + 1, new[0]]):
            end -= end == row + 1
        elif called or (numbers[row] > least)[(before != 0).sum(axis=0) >= 5].any():
            suspects[row] = called
        else:
            break
    for first in sorted(suspects):  # One row that adds up vouches for the median beside it.
        rows = [row for row in suspects if row == first or (row > first and suspects[first])]
        if _sums_up(numbers[rows], above(first), suspects[first]):
            end = first
            break
    return [next(filter(None, line))[:30] for line in texts[end:]]


def _is_note(cells: Array) -> bool:
    """Whether the last cell has more words than any above it."""
    lengths = [len(re.findall(r"[^\W\d]+", each)) * (each.lower() not in MISSING) for each in cells]
    return lengths[-1] > max(lengths[:-1])


def _sums_up(values: Array, blocks: Iterable[pa.Table], called: bool) -> bool:
    """Whether a value is its column's sum, or most in a row are means or standard deviations."""
    known = np.flatnonzero(np.isfinite(values).any(axis=0))
    count, total, squares = moments = np.zeros((3, len(known)))
    for block in blocks:
        for at, cells in enumerate(map(loose_numbers, block.select(known.tolist()))):
            cells = cells[np.isfinite(cells)]
            moments[:, at] += np.array([len(cells), cells.sum(), cells @ cells])
    mean = total / count.clip(1)
    spread = np.sqrt((squares - total * mean).clip(0) / (count - 1).clip(1))
    rounded = np.array([np.round([total, mean, spread], digits) for digits in range(7)])
    is_total, *others = np.isclose(rounded[:, :, None], values[:, known], 1e-3, 0).any(axis=0)
    most = 2 * np.sum(others, axis=2) > np.isfinite(values).sum(axis=1)
    return bool((is_total & (total != 0)).any() or (called and most.any()))


def find_subtotal(block: pa.Table) -> int | None:
    """The first of the rows called totals, if most hold the sum of the rows above or below them."""
    words = (tidied(cells) for cells in block.columns[:4] if not is_numeric(cells))
    called = [flags(pc.match_substring_regex(cells, _TOTAL)) for cells in words]
    rows = np.flatnonzero(np.any(called, axis=0))
    lengths = np.diff(rows, prepend=-1, append=len(block)) - 1
    for cells in block if len(rows) else ():
        numbers = np.nan_to_num(loose_numbers(cells), posinf=0, neginf=0)
        values, numbers[rows] = numbers[rows], 0
        sums = np.add.reduceat(numbers, [0, *rows])
        for side in (slice(-1), slice(1, None)):
            equal = (abs(values - sums[side]) < 1e-3 * abs(values)) & (lengths[side] > 1)
            if equal.mean() > 0.5:
                return int(rows[equal][0])
    return None
