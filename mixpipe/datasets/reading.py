"""The lines that tell a user what was read from their file."""

from collections import defaultdict

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import listed
from mixpipe.datasets.grid import Grid

MOST_LINES = 30
"""Beyond this many columns, those of one kind share a line."""


def describe(
    grid: Grid, data: Data, dates: set[str], others: list[tuple[str, str]]
) -> tuple[str, ...]:
    """`others` are the columns that are not fitted, each with its part or its reason."""
    notes = f" ({'; '.join(grid.notes)})" if grid.notes else ""
    size = f"{_count(data.n_rows, 'row')} and {_count(len(grid.names), 'column')}"
    summarised = len(grid.names) > MOST_LINES
    entries = []
    for name, n_missing in zip(data.columns, np.isnan(data.rows).sum(axis=0), strict=True):
        kind = "dates, as days since 1970" if name in dates else "numbers"
        if name in data.levels:
            kind = "text" if summarised else f"text, {_count(len(data.levels[name]), 'level')}"
        entries.append((name, kind, int(n_missing)))
    groups = defaultdict(list)
    for place, (name, kind, n_missing) in enumerate([*entries, *((*o, 0) for o in others)]):
        groups[kind, 0 if summarised else place].append((name, n_missing))
    lines = [f"Read {size} from {grid.path.name}{notes}"]
    for (kind, _), members in groups.items():
        names, counts = zip(*members, strict=True)
        missing = f", {sum(counts):,} missing" if any(counts) else ""
        lines.append(f"  {listed(names) if names[1:] else names[0]}: {kind}{missing}")
    return tuple(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
