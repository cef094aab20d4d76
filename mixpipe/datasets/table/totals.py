"""Rows that are no data: totals and notes below a table, and subtotals within it."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from mixpipe.core.types import Array
from mixpipe.datasets.table.spellings import MISSING, flags, is_numeric, loose_numbers, tidied

_TOTAL = r"total|summe|gesamt|\bsum\b"
_NAMES = {
    "sum": f".*({_TOTAL}).*",
    "mean": "average|avg|mean|mittelwert|moyenne|media",
    "median": "median",
    "min": "min(imum)?",
    "max": "max(imum)?",
    "count": "count|n",
    "variance": "variance",
    "sd": r"sd|st(an)?d(ard)?\.? ?dev(iation)?",
}
_SUMMARY = re.compile("(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _NAMES.items()) + r")\W*", re.I)
_LONGEST_FOOT = 20


def find_foot(tail: pa.Table, rows: Array, above: Callable[[int], Iterable[pa.Table]]) -> list[str]:
    """The first cell of each row of the foot. Notes go by their looks, and the rest by numbers.

    `rows` numbers those of the `tail`, and `above` goes through all that come before one of them.
    """
    texts = np.array([tidied(cells).to_pylist() for cells in tail], object).T
    numbers, is_lone = np.column_stack([*map(loose_numbers, tail)]), (texts != "").sum(axis=1) == 1
    end, suspects = len(tail), {}
    for row in range(end - 1, max(0, end - _LONGEST_FOOT), -1):
        usual, before = texts[:row][~is_lone[:row]], np.nan_to_num(numbers[:row], posinf=0)
        new = [at for at, text in enumerate(texts[row]) if text and text not in texts[:row, at]]
        names = [match.lastgroup for at in new if (match := _SUMMARY.fullmatch(texts[row, at]))]
        least = np.maximum(2 * abs(before).max(axis=0), 0.99 * before.sum(axis=0))
        dwarfing = (numbers[row] > least) & ((before != 0).sum(axis=0) >= 5)
        if is_lone[row] and new and len(usual):
            last = np.flatnonzero(~is_lone[:row])[-1]
            if _is_note(texts[row, new[0]], usual[:, new[0]], rows[row] - rows[last] > row - last):
                end = row if end == row + 1 else end
                continue
        if not (names or dwarfing.any()):
            break
        suspects[row] = names[0] if names else "sum", dwarfing
    for row, (name, dwarfing) in sorted(suspects.items()):
        known = np.flatnonzero(np.isfinite(numbers[row]))
        close = _are_its(name, numbers[row, known], (b.select(known.tolist()) for b in above(row)))
        enough = close.all() if name in ("min", "max") else 2 * close.sum() > len(known)
        if len(known) and (enough or close[dwarfing[known]].any()):
            end = row
            break
    return [next(filter(None, line))[:30] for line in texts[end:]]


def _is_note(text: str, usual: Array, is_apart: bool) -> bool:
    """It has more words than the column's cells, or is prose below an empty row."""
    own, *others = (len(re.findall(r"[^\W\d]+", each)) for each in (text, *usual))
    is_prose = own > 1 or (own and not re.search(r"\d", text))
    return bool(own > max(others) or (is_apart and is_prose)) and text.lower() not in MISSING


def _are_its(name: str | None, values: Array, blocks: Iterable[pa.Table]) -> Array:
    """Whether each value is that statistic of its column, to within rounding."""
    sums, low, high = np.zeros((5, len(values))), np.inf, -np.inf
    for block in filter(len, blocks):
        cells = np.array([*map(loose_numbers, block)]).reshape(-1, len(block)).T
        cells[np.isinf(cells)], off = np.nan, ~np.isclose(cells, values, 5e-3)
        terms = cells == cells, cells, cells**2, off & (cells < values), off & (cells > values)
        sums += np.nansum(terms, axis=1)
        low, high = np.fmin(low, np.fmin.reduce(cells)), np.fmax(high, np.fmax.reduce(cells))
    count, total, squares, below, above = sums
    mean = total / count.clip(1)
    variance = (squares - total * mean).clip(0) / (count - 1).clip(1)
    median = np.where(2 * np.maximum(below, above) <= count, values, np.nan)
    found = total, mean, median, low, high, count, variance, np.sqrt(variance)
    rounded = [np.round(found[[*_NAMES].index(name or "sum")], digits) for digits in range(7)]
    return np.isclose(rounded, values, 1e-3, 0).sum(axis=0) > 0


def find_subtotal(block: pa.Table) -> int | None:
    """The first of the rows called totals, if most hold the sum of the rows above or below them."""
    words = (tidied(cells) for cells in block.columns[:4] if not is_numeric(cells))
    called = [flags(pc.match_substring_regex(cells, _TOTAL, ignore_case=True)) for cells in words]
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
