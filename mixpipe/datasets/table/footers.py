"""What a spreadsheet saves below and between its rows: empty rows, totals and notes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.errors import MixpipeError, counted
from mixpipe.core.numbering import in_file
from mixpipe.core.types import Array
from mixpipe.datasets.table.spellings import parse_numbers

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = {"total", "totals", "grand total", "sum"}
_SUBTOTAL = r"total|summe|\bsum\b"
_LEFT = 4
"""A subtotal is called so in one of so many first columns."""
_FOOT = 4
"""Totals are looked for in so many last rows."""
_HEAD = 200
"""So many first rows show what is usual."""
Again = Callable[[int], Iterable["pd.Series"]]
"""Goes once more through the kept cells of the column at an index."""


class Footer:
    """Is shown the chunks of a table in order, indexed by row, and checks its foot at the end."""

    def __init__(self, path: Path, decimal: str, blank: Array | None = None) -> None:
        self.path, self.decimal = path, decimal
        self.blank = np.empty(0, int) if blank is None else blank
        """The indices in the file of empty rows that the chunks leave out."""
        self.n_rows, self.end = 0, 0
        """How many rows were kept, and the old index that follows the last of them."""
        self.note: tuple[int, object] | None = None
        """The row after the last empty one, while only the first column has been filled since."""
        self.called: list[Array] = []
        """The kept rows that may be subtotals, by their words."""
        self.empty: list[Array] = []
        self.head: list[pd.DataFrame] = []
        self.foot: list[pd.DataFrame] = []

    @property
    def notes(self) -> list[str]:
        count = sum(map(len, [self.blank, *self.empty]))
        return [f"{counted(count, 'empty row')}, not fitted"] * bool(count)

    @property
    def skipped(self) -> Array | None:
        """The indices in the file of the empty rows so far."""
        indices = np.concatenate([self.blank, *(in_file(rows, self.blank) for rows in self.empty)])
        return np.sort(indices) if len(indices) else None

    def whole(self, cells: pd.DataFrame) -> pd.DataFrame:
        """A whole table without its empty rows, but with the old index."""
        kept = next(self.trimmed(cells), cells.iloc[:0])
        self.check(lambda index: [kept.iloc[:, index]])
        return kept

    def _error(self, row: int, problem: str) -> MixpipeError:
        row = int(in_file(np.array(row), self.skipped))
        return MixpipeError(f"Row {row + 1} of {self.path} {problem}")

    def trimmed(self, cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Without the empty rows. In a lone column, those above the last cell are missing cells."""
        lone, length = cells.shape[1] == 1, len(cells)
        if cells.iloc[:, 0].hasnans:
            filled = cells.notna().any(axis=1).to_numpy()
            if not (lone or filled.all()):
                self.empty.append(cells.index[~filled].to_numpy())
            cells = cells[np.logical_or.accumulate(filled[::-1])[::-1] if lone else filled]
        if cells.empty:
            return
        while lone and self.end < cells.index[0]:  # Held back in case nothing followed them.
            rows = range(self.end, min(self.end + max(length, _HEAD), cells.index[0]))
            yield self._kept(cells.iloc[:0].astype(float).reindex(rows))
        yield self._kept(cells)

    def _kept(self, cells: pd.DataFrame) -> pd.DataFrame:
        below, before = cells, self.end - 1 if self.n_rows else cells.index[0] - 1
        if cells.index[-1] - before > len(cells):
            start = int(np.flatnonzero(np.diff(cells.index, prepend=before) > 1)[-1])
            self.note, below = (self.n_rows + start, cells.iloc[start, 0]), cells.iloc[start:]
        if self.note and below.iloc[:, 1:].notna().any(axis=None):
            self.note = None
        for _, column in cells.iloc[:, :_LEFT].items():
            if column.dtype.kind not in "iufb":
                called = column.astype(str).str.contains(_SUBTOTAL, case=False, na=False)
                self.called += [self.n_rows + np.flatnonzero(called)] * bool(called.any())
        if self.n_rows < _HEAD:
            self.head.append(cells.iloc[: _HEAD - self.n_rows].copy())
        self.foot = [*self.foot[-_FOOT:], cells.iloc[-_FOOT:].copy()]
        self.n_rows, self.end = self.n_rows + len(cells), int(cells.index[-1]) + 1
        return cells

    def check(self, again: Again) -> None:
        row, text = self.note or (0, None)
        if isinstance(text, str) and sum((part == text).sum() for part in again(0)) == 1:
            raise self._error(row, f"is a note, {text[:60]!r}. Remove it.")
        if self.n_rows < 2:
            return
        first = max(1, self.n_rows - _FOOT)
        rows = [row for part in self.foot for row in part.to_numpy(object)][first - self.n_rows :]
        called = [bool(_TOTAL & {str(cell).strip(" :").lower() for cell in row}) for row in rows]
        for index in range(self.head[0].shape[1]):
            self._refuse_totals(index, first, called, again)
        if self.called:
            self._refuse_subtotals(np.unique(np.concatenate(self.called)), again)

    def _refuse_subtotals(self, rows: Array, again: Again) -> None:
        """Most rows that are called totals hold, in one column, the sum of the rows beside them."""
        lengths = np.diff(rows, prepend=-1, append=self.n_rows) - 1
        for index in range(self.head[0].shape[1]):
            if not any(self._numbers(part.iloc[:, index]).any() for part in self.head):
                continue
            # The cumulative sum in each such row, and in the row above it.
            marks, running, start = np.zeros((2, len(rows))), np.zeros(1), 0
            for part in again(index):
                running = np.cumsum(np.append(running[-1], self._numbers(part)))
                own = slice(*np.searchsorted(rows, [start, start + len(part)]))
                marks[:, own] = running[rows[own] - start + [[0], [1]]]
                start += len(part)
            values = marks[1] - marks[0]
            sums = np.append(marks[0], running[-1]) - np.append(0, marks[1])
            for side in (slice(-1), slice(1, None)):
                equal = (abs(values - sums[side]) < 1e-3 * abs(values)) & (lengths[side] > 1)
                if equal.mean() > 0.5:
                    raise self._error(rows[equal][0], "holds subtotals. Remove all such rows.")

    def _refuse_totals(self, index: int, first: int, called: list[bool], again: Again) -> None:
        """A row that is the sum of those above, and is called so or dwarfs them."""
        head, foot = (
            np.concatenate([self._numbers(part.iloc[:, index]) for part in parts])
            for parts in (self.head, self.foot)
        )
        usual = np.abs(head[:first])
        foot, everything = foot[first - self.n_rows :], None
        for step, value in enumerate(foot):
            dwarfs = np.count_nonzero(usual) >= 5 and abs(value) > 2 * usual.max()
            if dwarfs or (called[step] and abs(value) > usual.max()):
                if everything is None:
                    everything = sum(self._numbers(part).sum() for part in again(index))
                total = everything - foot[step:].sum()
                if abs(value - total) < 1e-3 * abs(total):
                    raise self._error(first + step, "holds totals. Remove it.")

    def _numbers(self, cells: pd.Series) -> Array:
        is_text = cells.dtype.kind not in "iuf"
        found = parse_numbers(cells.astype(str), self.decimal) if is_text else cells.to_numpy(float)
        return np.nan_to_num(found, posinf=0, neginf=0)
