"""A column's cells as numbers and as texts, and which of them are missing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import encode_frame
from mixpipe.core.types import Array
from mixpipe.datasets.table.spellings import (
    FORMATTED,
    MISSING,
    MISSING_AMONG_NUMBERS,
    parse_numbers,
)

if TYPE_CHECKING:
    import pandas as pd

GLANCE = 1000
"""So many cells settle most questions about a long column."""


class Census(NamedTuple):
    """Counts of cells, which add up over the parts of a column."""

    rows: int
    answers: int
    """Those that are not missing when they are taken as words."""
    numbers: int
    """Those that look like numbers, however they are dressed."""
    words: int = 0
    different_numbers: int = 0
    different_words: int = 0


@dataclass
class Cells:
    """The cells as pandas read them: numbers, or text in which only empty cells are NaN.

    They are indexed by their rows in the file, of which they may be a chunk.
    """

    path: str
    name: str
    cells: pd.Series
    missing: list[str] | None
    decimal: str

    @property
    def is_numeric(self) -> bool:
        return self.cells.dtype.kind in "iuf" and not self.missing

    @property
    def is_empty(self) -> bool:
        cells = self.cells if self.is_numeric else self.among_numbers[1]
        return all(part.isna().all() for part in (cells.head(GLANCE), cells))

    @cached_property
    def as_numbers(self) -> Array:
        """NaN wherever a cell is not a number."""
        if self.is_numeric:
            return self.cells.to_numpy(float)
        return self._parsed[self.among_numbers[0]]

    @cached_property
    def holds_fractions(self) -> bool:
        parts = self.as_numbers[:GLANCE], self.as_numbers
        return any((np.floor(part) < part).any() for part in parts)

    def words(self) -> pd.Series:
        codes, texts = self._among_words
        return texts.take(codes).reset_index(drop=True)

    def levels(self) -> tuple[str, ...]:
        frame = self._among_words[1].astype("string").to_frame()
        return encode_frame(frame, [self.name])[1][self.name]

    @property
    def census(self) -> Census:
        return self._census

    @cached_property
    def _census(self) -> Census:
        if self.is_numeric:
            count = int(np.count_nonzero(self.as_numbers == self.as_numbers))
            return Census(len(self.cells), count, count)
        codes, texts = self.among_numbers
        filled = self._among_words[1].notna().to_numpy()
        groups = self.look_numeric, texts.notna().to_numpy() & ~self.look_numeric
        counts = [group[codes] for group in (filled, *groups)]
        return Census(len(codes), *(int(np.count_nonzero(each)) for each in (*counts, *groups)))

    @property
    def n_rows(self) -> int:
        return self.census.rows

    def parts(self) -> Iterator[Self]:
        """All of its cells, a chunk at a time."""
        yield self

    def all_differ(self) -> bool:
        return len(np.unique(self.as_numbers)) == len(self.cells)

    @cached_property
    def among_numbers(self) -> tuple[Array, pd.Series]:
        return self._distinct(among_numbers=True)

    @cached_property
    def look_numeric(self) -> Array:
        """For each distinct text."""
        numeric = ~np.isnan(self._parsed)
        rest = self.among_numbers[1][~numeric]
        numeric[~numeric] = rest.str.fullmatch(FORMATTED, na=False).to_numpy(bool)
        return numeric

    @cached_property
    def _among_words(self) -> tuple[Array, pd.Series]:
        return self._distinct(among_numbers=False)

    @cached_property
    def _parsed(self) -> Array:
        return parse_numbers(self.among_numbers[1], self.decimal)

    @cached_property
    def _texts(self) -> tuple[Array, pd.Series, pd.Series]:
        import pandas as pd

        codes, found = pd.factorize(self.cells)
        written = found.astype(str)
        if found.dtype.kind == "f":  # A file of floats holds -99 and the class 2 as -99.0 and 2.0.
            written = written.str.removesuffix(".0")
        # Code -1 is empty.
        texts = pd.concat([pd.Series(written), pd.Series([""])], ignore_index=True).str.strip()
        return codes, texts, texts.str.lower()

    def _distinct(self, among_numbers: bool) -> tuple[Array, pd.Series]:
        """Each cell's place among the distinct texts, which are stripped, and NaN if missing."""
        import pandas as pd

        codes, texts, lowered = self._texts
        usual = MISSING + (MISSING_AMONG_NUMBERS if among_numbers else ())
        spellings = usual if self.missing is None else self.missing
        absent = lowered.isin(["", *map(str.lower, spellings)])
        if self.missing and among_numbers:  # -99 also stands for -99.0.
            marks = parse_numbers(pd.Series(self.missing, dtype=str))
            absent |= np.isin(parse_numbers(texts, self.decimal), marks)
        return codes, texts.mask(absent)

    def _error(self, row: int, problem: str) -> MixpipeError:
        row = self.cells.index[row]
        return MixpipeError(f"{self.path}, row {row + 1}, column {self.name!r}: {problem}")
