"""The lines that tell a user what was read from their file."""

from collections import defaultdict

from mixpipe.core.data import Levels
from mixpipe.core.errors import counted, listed
from mixpipe.datasets.table.column import Kind
from mixpipe.datasets.table.grid import Grid

MOST_LINES = 30
"""Beyond this many columns, those of one kind share a line."""


def describe(
    grid: Grid,
    n_rows: int,
    fitted: list[tuple[str, Kind, int]],
    levels: Levels,
    others: list[tuple[str, str]],
) -> tuple[str, ...]:
    """A fitted column comes with its count of missing cells, another with its part or reason."""
    notes = f" ({'; '.join(grid.notes)})" if grid.notes else ""
    size = f"{counted(n_rows, 'row')} and {counted(len(grid.names), 'column')}"
    summarised = len(grid.names) > MOST_LINES
    entries = []
    for name, held, n_missing in fitted:
        kind = "dates, as days since 1970" if held == "dates" else "numbers"
        if name in levels:
            kind = "text" if summarised else f"text, {counted(len(levels[name]), 'level')}"
        entries.append((name, kind, n_missing))
    groups = defaultdict(list)
    for index, (name, kind, n_missing) in enumerate([*entries, *((*o, 0) for o in others)]):
        groups[kind, 0 if summarised else index].append((name, n_missing))
    lines = [f"Read {size} from {grid.path.name}{notes}"]
    for (kind, _), members in groups.items():
        names, counts = zip(*members, strict=True)
        missing = f", {sum(counts):,} missing" if any(counts) else ""
        lines.append(f"  {listed(names) if names[1:] else names[0]}: {kind}{missing}")
    return tuple(lines)
