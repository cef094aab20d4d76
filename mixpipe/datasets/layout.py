"""Where the table lies among the lines that people put around it: titles, names and totals."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.cells import MISSING, parse_numbers
from mixpipe.datasets.grid import check_width

if TYPE_CHECKING:
    import pandas as pd

HEAD = 200
"""How many lines are looked at to find the layout."""
HEADER = "Set dataset.header=false if it is a row, or dataset.header=true if they are names."
LAYOUT = (
    "Check dataset.separator, dataset.skip (the lines above the names) "
    "and, for decimal commas, dataset.decimal."
)
Lines = list[list[str]]


@dataclass
class Layout:
    names: list[str]
    first_row: int
    """The place among the lines of the first that holds data."""
    notes: list[str]


def find_layout(
    path: Path, lines: Lines, header: bool | None, skip: int | None, decimal: str
) -> Layout:
    lines = [[cell.strip() for cell in line] for line in lines]
    filled = [place for place, line in enumerate(lines) if any(line) and place >= (skip or 0)]
    if not filled:
        raise MixpipeError(f"Cannot read {path}: it is empty{' below dataset.skip' * bool(skip)}.")
    check_width(path, max(map(len, lines)))
    titles = [] if skip is not None else _titles(lines, filled)
    start, *rest = filled[len(titles) :]
    first, body = lines[start], [lines[place] for place in rest]
    numbers = _numbers([first, *body], len(first), decimal)
    is_number, over_numbers = np.isfinite(numbers[0]), np.isfinite(numbers[1:]).any(axis=0)
    notes = []
    if titles:
        above = lines[titles[-1]]
        set_apart = start - titles[-1] > 1 or (_extent(above) == 1 and len(first) > 2)
        # Otherwise the supposed title may be the names, over rows that were split too often.
        if header is not True and (is_number.all() or not (set_apart or over_numbers.any())):
            raise MixpipeError(
                f"The rows of {path} have more cells than its first line, "
                f"{' '.join(lines[titles[0]]).strip()[:60]!r}. {LAYOUT}"
            )
        notes.append(f"{start} line{'s' * (start > 1)} above the table skipped")
    if header is False or (header is None and _is_a_row(first, body, numbers)):
        return Layout(list(default_names(len(first))), start, [*notes, "no line of names"])
    if len(first) > 1 and body and not "".join(body[0]).strip("-="):
        return Layout(first, rest[0] + 1, [*notes, "a line of dashes below the names skipped"])
    return Layout(first, start + 1, notes)


def _extent(line: list[str]) -> int:
    return max(place for place, cell in enumerate(line) if cell) + 1


def _titles(lines: Lines, filled: list[int]) -> list[int]:
    """The leading lines that fill at most half of the table's width."""
    extents = [_extent(lines[place]) for place in filled]
    ((width, _),) = Counter(extents[len(extents) // 2 :]).most_common(1)
    return filled[: next(count for count, extent in enumerate(extents) if extent > width / 2)]


def _numbers(lines: Lines, width: int, decimal: str) -> np.ndarray:
    import pandas as pd

    cells = [cell for line in lines for cell in (line + [""] * width)[:width]]
    return parse_numbers(pd.Series(cells, dtype=str), decimal).reshape(-1, width)


def _is_a_row(first: list[str], body: Lines, numbers: np.ndarray) -> bool:
    """Whether each cell would be at home in its column. Years or 0, 1, 2 may well be names."""
    own, below = numbers[0], numbers[1:]
    found = own[np.isfinite(own)]
    if len(body) < 5 or not len(found) or (len(found) > 1 and (np.diff(found) == 1).all()):
        return False
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    near = (own >= 2 * low - high) & (own <= 2 * high - low)
    return all(
        near[place]
        or cell.lower() in ("", *MISSING)
        or any(line[place : place + 1] == [cell] for line in body)
        for place, cell in enumerate(first)
    )


def trimmed(path: Path, cells: pd.DataFrame, decimal: str, notes: list[str]) -> pd.DataFrame:
    """Without the empty rows that a spreadsheet saves. In a lone column they are missing cells."""
    if cells.iloc[:, 0].hasnans:
        filled = cells.notna().any(axis=1).to_numpy()
        inside = np.logical_or.accumulate(filled[::-1])[::-1]
        kept = filled if cells.shape[1] > 1 else inside
        if count := int(np.count_nonzero(inside & ~kept)):
            notes.append(f"{count:,} empty row{'s' * (count > 1)} skipped")
        cells = cells[kept].reset_index(drop=True)
    if len(cells):
        _refuse_totals(path, cells, decimal)
    return cells


def _refuse_totals(path: Path, cells: pd.DataFrame, decimal: str) -> None:
    """A spreadsheet's last line, whose word would pass for a level."""
    words = {str(cell).strip(" :").lower() for cell in cells.iloc[-1]}
    if words & {"total", "totals", "grand total", "sum"}:
        for _, column in cells.items():
            is_text = column.dtype.kind not in "iuf"
            numbers = parse_numbers(column.astype(str), decimal) if is_text else column.to_numpy()
            total = np.nansum(numbers[:-1])
            if abs(numbers[-1] - total) < 1e-3 * abs(total):
                raise MixpipeError(f"Row {len(cells)} of {path} holds totals. Remove it.")
