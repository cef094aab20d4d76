"""Where the table lies among the lines that people put around it: titles and names."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.table.grid import check_width
from mixpipe.datasets.table.spellings import MISSING, parse_numbers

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
    """The index among the lines of the first that holds data."""
    notes: list[str]


def find_layout(
    path: Path, lines: Lines, header: bool | None, skip: int | None, decimal: str
) -> Layout:
    lines = [[cell.strip() for cell in line] for line in lines]
    filled = [index for index, line in enumerate(lines) if any(line) and index >= (skip or 0)]
    if not filled:
        raise MixpipeError(f"Cannot read {path}: it is empty{' below dataset.skip' * bool(skip)}.")
    check_width(path, max(map(len, lines)))
    titles = [] if skip is not None else _titles(lines, filled)
    start, *rest = filled[len(titles) :]
    first, body = lines[start], [lines[index] for index in rest]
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
    return max(index for index, cell in enumerate(line) if cell) + 1


def _titles(lines: Lines, filled: list[int]) -> list[int]:
    """The leading lines that fill at most half of the table's width."""
    extents = [_extent(lines[index]) for index in filled]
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
        near[index]
        or cell.lower() in ("", *MISSING)
        or any(line[index : index + 1] == [cell] for line in body)
        for index, cell in enumerate(first)
    )


def refuse_thousands(path: Path, lines: Lines) -> None:
    """994 beside 2.742 and 1.310: three decimals, if such they were, would be written on all."""
    for index, cells in enumerate(zip_longest(*lines, fillvalue=""), 1):
        cells = tuple(cell.strip() for cell in cells)
        dotted = [cell for cell in cells if re.fullmatch(r"-?\d*\.\d+", cell)]
        grouped = len(dotted) >= 5 and all(
            re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", c) for c in dotted
        )
        if grouped and any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in cells):
            raise MixpipeError(
                f"{path}, line {cells.index(dotted[0]) + 1}, column {index}: {dotted[0]!r} "
                "may hold decimals or thousands. Set dataset.decimal=. or remove the separators."
            )
