"""Where the table begins among the lines that people put above it, and the notes beside it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, takewhile, zip_longest
from math import nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError, counted, listed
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
    said = {options.label, options.weight, options.known, *(options.exclude or ())}
    if header is None and not (options.columns or options.included or said & {*first}):
        _refuse_doubtful_names(path, first, body, rest[below[-1]] if below else start + 1)
    if below and header is None:
        texts = listed(next(filter(None, body[row]))[:30] for row in below)
        notes.append(f"{counted(len(below), 'line')} below the names left out: {texts}")
        start = rest[below[-1]]
        if len(set(first) - {""}) < len(first) - len(beside):  # Groups of columns, over names.
            groups: Iterator[str] = accumulate(first, lambda left, name: name or left)
            parts = zip(groups, *body[: len(below)], strict=False)
            first = [" ".join(filter(None, dict.fromkeys(each))) for each in parts]
    return Layout(first, start + 1, notes, beside)


def is_number(cell: str) -> bool:
    return DRESSED.fullmatch(cell) is not None


def _value(cell: str) -> float:
    """Near enough to tell a cell from a name."""
    found = re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d\d?)?", cell)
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
    """Two of three signs: no name, very few cells, and an empty column further left."""
    beside, is_apart = set(), False
    for index, (name, cells) in enumerate(zip(names, columns, strict=False)):
        is_sparse = len(cells) - cells.count("") <= max(min(3, len(cells) / 2), len(cells) / 10)
        if index and sum([not name, is_sparse, is_apart]) > 1:
            beside.add(index)
        is_apart |= any(names[:index]) and not (name or any(cells))
    return beside


def _is_names(row: int, columns: list[tuple[str, ...]]) -> bool:
    """Whether no cell of the row could be data, and two cells, or its only one, surely are not."""
    if columns[1:] and all(re.fullmatch("[-=]+", column[row]) for column in columns):
        return True
    alien = []
    for column in (each for each in columns if each[row].lower() not in _ABSENT):
        cell, cells = column[row], [c for c in column[row + 1 :] if c.lower() not in _ABSENT]
        over_numbers = sum(map(is_number, cells)) > len(cells) / 2
        if cell in cells[3:] or (over_numbers and is_number(cell.lstrip("<>≤≥= "))):
            return False
        over_levels = len(cells) >= 30 and len(set(cells)) < len(cells) / 5
        alien.append(over_numbers or (over_levels and re.search("[ ?]", cell) is not None))
    return sum(alien) >= 2 or alien == [True]


def _refuse_doubtful_names(path: Path, names: list[str], body: Lines, skip: int) -> None:
    found = [value for value in map(_value, names) if value == value]
    are_years = 1 < len(found) < len(names) and all(1800 <= value <= 2100 for value in found)
    if names in body and any(is_number(cell) for line in body for cell in line) and not found:
        raise MixpipeError(f"{path} repeats its line of names among the rows. Remove the repeats.")
    columns = zip(names, zip_longest(*body), strict=False)
    if (found and not are_years) or (body and all(name in cells for name, cells in columns)):
        raise MixpipeError(
            f"The first line of {path} looks like a row. Set dataset.header=false if it is one, "
            f"dataset.header=true if it holds names, or dataset.skip={skip} if it is a title."
        )
