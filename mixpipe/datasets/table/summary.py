"""A long column reduced, chunk by chunk, to the few cells that tell what it holds.

`Column` and `reason_to_leave_out` come to the same verdicts and errors on those as on all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.datasets.table.cells import GLANCE, Census
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.relevance import are_days

if TYPE_CHECKING:
    import pandas as pd

ROOM = 4096
"""How many different numbers are kept, and how many other texts: well over `MAX_LEVELS`."""
ROOM_FOR_CLASSES = 2**20


class Summariser:
    def __init__(self, as_words: bool) -> None:
        self.as_words, self.room = as_words, ROOM_FOR_CLASSES if as_words else ROOM
        self.kept: list[pd.Series] = []
        self.seen: tuple[set[object], set[object]] = set(), set()
        self.counts = np.zeros(len(Census._fields), int)
        self.low, self.high = np.inf, -np.inf
        self.wanted = list(_WITNESSES)
        self.extremes: dict[str, pd.Series] = {}
        self.respelt = False
        """Whether some cells came as numbers or truths, whose spelling is lost."""

    def add(self, column: Column) -> None:
        from pandas.api.types import infer_dtype

        numbers, cells = column.as_numbers, column.cells
        indices = list(range(min(len(cells), GLANCE - self.counts[0])))
        for test in list(self.wanted):
            if (found := test(numbers)).any():
                indices.append(int(found.argmax()))
                self.wanted.remove(test)
        if (low := np.fmin.reduce(numbers)) < self.low:
            self.low, self.extremes["low"] = low, cells.take([int((numbers == low).argmax())])
        if (high := np.fmax.reduce(numbers)) > self.high:
            self.high, self.extremes["high"] = high, cells.take([int((numbers == high).argmax())])
        # Numbers that came as text may yet prove to be levels, until there are too many.
        undecided = cells.dtype.kind not in "iuf" and len(self.seen[0]) < self.room
        if self.as_words or undecided or not column.is_numeric:
            indices += self._new(column)
        if indices:
            self.kept.append(cells.take(np.unique(indices)).copy())
        self.counts += column.census
        if not self.respelt and infer_dtype(cells) != "string":
            self.respelt = bool(cells.notna().any())

    def _new(self, column: Column) -> list[int]:
        """Where each cell that has not been seen first occurs, while there is room."""
        codes, _ = column.among_numbers
        firsts = np.sort(np.unique(codes, return_index=True)[1])
        numeric, indices = column.look_numeric[codes[firsts]], []
        for seen, group in zip(self.seen, (firsts[numeric], firsts[~numeric]), strict=True):
            if len(seen) >= self.room:
                continue
            for index, cell in zip(group, column.cells.take(group).tolist(), strict=True):
                if (key := cell if cell == cell else None) not in seen and len(seen) < self.room:
                    seen.add(key)
                    indices.append(index)
        return indices

    def summary(
        self, like: Column, again: Callable[[], Iterator[Column]], memory: int
    ) -> ColumnSummary:
        import pandas as pd

        parts = [*self.kept, *self.extremes.values()]
        if not all(part.dtype.kind in "iuf" for part in parts):
            parts = [_as_text(part, like.decimal) for part in parts]
        cells = pd.concat(parts)
        cells = cells[~cells.index.duplicated()].sort_index()
        counts, full = Census(*self.counts.tolist()), [len(s) >= self.room for s in self.seen]
        return ColumnSummary(
            like.path, like.name, cells, like.missing, like.decimal, counts, full, again, memory
        )


_WITNESSES: tuple[Callable[[Array], Array], ...] = (
    np.isnan,
    np.isinf,
    lambda numbers: numbers < 0,
    lambda numbers: np.floor(numbers) < numbers,
    lambda numbers: ~are_days(np.nan_to_num(numbers)),
)
"""The first cell that passes each of these is kept."""


def _as_text(cells: pd.Series, decimal: str) -> pd.Series:
    texts = cells.astype(str)
    if cells.dtype.kind == "f":
        texts = texts.str.removesuffix(".0").str.replace(".", decimal)
    return texts.mask(cells.isna())


@dataclass
class ColumnSummary(Column):
    """The cells are indexed by their rows. What they cannot tell is counted, or read again."""

    counts: Census
    full: list[bool]
    """Whether there were more different numbers than were kept, and more other texts."""
    again: Callable[[], Iterator[Column]]
    memory: int

    @property
    def census(self) -> Census:
        return self.counts

    def parts(self) -> Iterator[Any]:
        return self.again()

    def _varieties(self) -> tuple[int, int]:
        if all(self.full):  # Beyond counting: the sums over the chunks stand in.
            return self.counts.different_numbers, self.counts.different_words
        return super()._varieties()

    def levels(self) -> tuple[str, ...]:
        if any(self.full):
            raise MixpipeError(
                f"{self.path}, column {self.name!r} holds too many different texts to be "
                "categories. Leave it out."
            )
        return super().levels()

    def all_differ(self) -> bool:
        if not super().all_differ():
            return False
        if self._ascends():
            return True
        n_buckets = 1 + 24 * self.n_rows // self.memory
        for bucket in range(n_buckets):  # Equal numbers have equal hashes, so they meet in one.
            parts = (part.as_numbers + 0 for part in self.parts())
            numbers = np.concatenate([part[_hashes(part) % n_buckets == bucket] for part in parts])
            numbers.sort()
            if (numbers[1:] == numbers[:-1]).any():
                return False
        return True

    def _ascends(self) -> bool:
        last = -np.inf
        for part in self.parts():
            if not (np.diff(part.as_numbers, prepend=last) > 0).all():
                return False
            last = part.as_numbers[-1]
        return True


def _hashes(numbers: Array) -> Array:
    from pandas.util import hash_array

    return hash_array(numbers)
