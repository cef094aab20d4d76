"""Where the table begins among the lines that people put above it, and the notes beside it."""

import re
from collections import Counter
from itertools import takewhile, zip_longest
from math import nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError, counted
from mixpipe.datasets.table.file import check_width
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.spellings import DATE, DRESSED, MISSING, MISSING_AMONG_NUMBERS

HEAD = 200
"""How many lines are looked at to find the layout."""
_ABSENT = {"", *MISSING, *MISSING_AMONG_NUMBERS}
Lines = list[list[str]]


class Layout(NamedTuple):
    names: list[str]
    first_row: int
    """The index among the lines of the first that holds data."""
    notes: list[str]
    beside: set[int]


def find_layout(path: Path, lines: Lines, options: Options) -> Layout:
    check_width(path, widest := max(map(len, lines), default=0))
    skip, header = options.skip, options.header
    lines = [[cell.strip() for cell in line] for line in lines]
    filled = [index for index, line in enumerate(lines) if any(line) and index >= (skip or 0)]
    if not filled:
        raise MixpipeError(f"Cannot read {path}: it is empty{' below dataset.skip' * bool(skip)}.")
    titles = [] if skip is not None else _titles(lines, filled)
    start, *rest = filled[len(titles) :][: max(40, 50_000 // widest)]
    first, body = lines[start], [lines[index] for index in rest]
    is_row = header is False or (header is None and _is_a_row(first, body))
    if titles and (is_row or _are_numbers(first)) and header is None:
        raise MixpipeError(
            f"The rows of {path} have more cells than its first line. If that is a title over "
            f"rows without names, set dataset.skip={start} dataset.header=false. If the commas "
            "are within the cells, name the separator, as in 'dataset.separator=;'."
        )
    notes = [f"{counted(start, 'line')} above the table left out"] * bool(titles)
    if is_row:
        return Layout(list(default_names(len(first))), start, [*notes, "no line of names"], set())
    if body and {*map(len, body)} == {len(first) + 1}:  # R gives its row names no name.
        if not any(line[-1] for line in body):
            first = [*first, ""]
        elif len({line[0] for line in body}) == len(body) > 2:
            first = ["", *first]
    columns = [*zip_longest(*body, fillvalue="")][: len(first)]
    beside = _beside(first, columns)
    own = [cells for index, cells in enumerate(columns) if index not in beside]
    below = [*takewhile(lambda row: _is_names(row, own), range(min(3, len(body) - 2)))]
    if below:
        notes.append(f"{counted(len(below), 'line')} below the names left out")
        start = rest[below[-1]]
        if len(set(first) - {""}) < len(first) - len(beside):  # Groups of columns, over names.
            parts = zip_longest(first, *body[: len(below)], fillvalue="")
            first = [" ".join(filter(None, dict.fromkeys(each))) for each in parts][: len(first)]
    said = [options.label, options.weight, options.known, *(options.exclude or ())]
    if header is None and not (options.columns or options.included or {*said} & {*first}):
        _refuse_doubtful_names(path, first, own, start + 1)
    return Layout(first, start + 1, notes, beside)


def is_number(cell: str) -> bool:
    return DRESSED.fullmatch(cell) is not None


def _value(cell: str) -> float:
    """Near enough to tell a cell from a name."""
    found = re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", cell)
    return float(cell.replace(",", ".")) if found else nan


def _are_numbers(line: list[str]) -> bool:
    return bool(np.isfinite([*map(_value, line)]).all())


def _titles(lines: Lines, filled: list[int]) -> list[int]:
    """The leading lines that fill at most half of the table's width."""
    extents = [max(at for at, cell in enumerate(lines[index], 1) if cell) for index in filled]
    ((width, _),) = Counter(extents[len(extents) // 2 :]).most_common(1)
    return filled[: next(count for count, extent in enumerate(extents) if extent > width / 2)]


def _is_a_row(first: list[str], body: Lines) -> bool:
    """Whether each cell would be at home in its column. Years or 0, 1, 2 may well be names."""
    found = [value for value in map(_value, first) if value == value]
    if len(body) < 5 or not found or (len(found) > 1 and (np.diff(found) == 1).all()):
        return False
    for cell, cells in zip(first, zip_longest(*body, fillvalue=""), strict=False):
        values = np.array([*map(_value, cells)])
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        near = 2 * low - high <= _value(cell) <= 2 * high - low
        if not (near or cell in cells or cell.lower() in _ABSENT or DATE.fullmatch(cell)):
            return False
    return True


def _beside(names: list[str], columns: list[tuple[str, ...]]) -> set[int]:
    """Two of three signs: no name, few cells, and an empty column further left."""
    beside, is_apart = set(), False
    for index, (name, cells) in enumerate(zip(names, columns, strict=False)):
        if index and (not name) + (cells.count("") > len(cells) / 2) + is_apart > 1:
            beside.add(index)
        is_apart |= any(names[:index]) and not (name or any(cells))
    return beside


def _is_names(row: int, columns: list[tuple[str, ...]]) -> bool:
    """Whether the row has words above every column of numbers, and no cell of a repeated level."""
    evidence = (
        2 * all(re.fullmatch("[-=]+", column[row]) for column in columns) * (len(columns) > 1)
    )
    for column in columns:
        cell, cells = (
            column[row],
            [each for each in column[row + 1 :] if each.lower() not in _ABSENT],
        )
        if cell.lower() in _ABSENT:
            continue
        if sum(map(is_number, cells)) > len(cells) / 2:
            if is_number(cell) or cell in cells[3:]:
                return False
            evidence += 2
        elif cell in cells[3:]:
            return False
        else:
            evidence += len(cells) >= 30 and len(set(cells)) < len(cells) / 5
    return evidence >= 2


def _refuse_doubtful_names(
    path: Path, names: list[str], columns: list[tuple[str, ...]], line: int
) -> None:
    recurs = columns and all(name in cells for name, cells in zip(names, columns, strict=False))
    if recurs or np.isfinite([*map(_value, names)]).any():
        raise MixpipeError(
            f"The first line of {path} looks like a row. Set dataset.header=false if it is one, "
            f"dataset.header=true if it holds names, or dataset.skip={line} if it is a title."
        )
