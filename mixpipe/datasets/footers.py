"""What a spreadsheet saves below and between its rows: gaps, totals and notes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.datasets.cells import parse_numbers

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = {"total", "totals", "grand total", "sum"}
_FOOT = 4
"""Totals are looked for in so many last rows."""


def trimmed(path: Path, cells: pd.DataFrame, decimal: str, notes: list[str]) -> pd.DataFrame:
    """Without the empty rows, but with the old index. In a lone column they are missing cells."""
    if cells.iloc[:, 0].hasnans:
        filled = cells.notna().any(axis=1).to_numpy()
        inside = np.logical_or.accumulate(filled[::-1])[::-1]
        kept = filled if cells.shape[1] > 1 else inside
        if count := int(np.count_nonzero(inside & ~kept)):
            notes.append(f"{count:,} empty row{'s' * (count > 1)} skipped")
        cells = cells[kept]
        _refuse_notes(path, cells)
    for _, column in cells.items() if len(cells) > 1 else ():
        _refuse_totals(path, cells, column, decimal)
    return cells


def _refuse_notes(path: Path, cells: pd.DataFrame) -> None:
    """Lone texts in the first column, after the last gap."""
    gaps = np.flatnonzero(np.diff(cells.index) > 1)
    if len(gaps) and not (foot := cells.iloc[gaps[-1] + 1 :]).iloc[:, 1:].notna().any(axis=None):
        text = foot.iloc[0, 0]
        if isinstance(text, str) and (cells.iloc[:, 0] == text).sum() == 1:
            raise MixpipeError(f"Row {gaps[-1] + 2} of {path} is a note, {text[:60]!r}. Remove it.")


def _refuse_totals(path: Path, cells: pd.DataFrame, column: pd.Series, decimal: str) -> None:
    """A row that is the sum of those above, and is called so or dwarfs them."""

    def numbers(part: pd.Series) -> Array:
        is_text = part.dtype.kind not in "iuf"
        return np.nan_to_num(
            parse_numbers(part.astype(str), decimal) if is_text else part.to_numpy(float),
            posinf=0,
            neginf=0,
        )

    first = max(1, len(column) - _FOOT)
    foot, usual = numbers(column.iloc[first:]), np.abs(numbers(column.iloc[: min(first, 200)]))
    for row, value in enumerate(foot, first):
        if abs(value) <= usual.max():
            continue
        total = numbers(column.iloc[:row]).sum()
        if abs(value - total) < 1e-3 * abs(total):
            dwarfs = np.count_nonzero(usual) >= 5 and abs(value) > 2 * usual.max()
            if dwarfs or _TOTAL & {str(cell).strip(" :").lower() for cell in cells.iloc[row]}:
                raise MixpipeError(f"Row {row + 1} of {path} holds totals. Remove it.")
