"""A column's cells as numbers and as texts, and which of them are missing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from mixpipe.core.errors import MixpipeError, RowError
from mixpipe.core.frames import encode_frame
from mixpipe.core.types import Array
from mixpipe.datasets.table.spellings import (
    FORMATTED,
    MISSING,
    MISSING_AMONG_NUMBERS,
    NEIGHBOURS,
    parse_numbers,
    plain_numbers,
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
        """Whether it is all numbers and missing cells, so that no text needs a closer look."""
        return self._plain is not None

    @cached_property
    def _plain(self) -> Array | None:
        import pandas as pd

        if self.cells.dtype.kind in "iuf":
            return None if self.missing else self.cells.to_numpy(float)
        if not isinstance(self.cells.dtype, pd.StringDtype):
            return None
        spellings = MISSING if self.missing is None else self.missing
        numbers = plain_numbers(self.cells, spellings, self.decimal)
        respelt = self.missing and numbers is not None and np.isin(numbers, self._marks).any()
        return None if respelt else numbers

    @property
    def _marks(self) -> Array:
        """The numbers that mean missing, however they are spelt: -99 also stands for -99.0."""
        import pandas as pd

        return parse_numbers(pd.Series(self.missing, dtype=str))

    @property
    def is_empty(self) -> bool:
        if self._plain is None:
            return bool(self.among_numbers[1].isna().all())
        return all(np.isnan(part).all() for part in (self._plain[:GLANCE], self._plain))

    @cached_property
    def as_numbers(self) -> Array:
        """NaN wherever a cell is not a number."""
        return self._parsed[self.among_numbers[0]] if self._plain is None else self._plain

    @cached_property
    def holds_fractions(self) -> bool:
        parts = self.as_numbers[:GLANCE], self.as_numbers
        return any((np.floor(part) < part).any() for part in parts)

    def words(self) -> pd.Series:
        codes, texts = self._among_words
        return texts.take(codes).reset_index(drop=True)

    @property
    def n_different_words(self) -> int:
        return self._among_words[1].nunique()

    def levels(self) -> tuple[str, ...]:
        self._refuse_ambiguous_missing()
        frame = self._among_words[1].astype("string").to_frame()
        return encode_frame(frame, [self.name])[1][self.name]

    def _refuse_ambiguous_missing(self) -> None:
        codes, texts, _ = self._texts
        for spelling, neighbours in NEIGHBOURS.items() if self.missing is None else ():
            if len(indices := np.flatnonzero(texts == spelling)) and texts.isin(neighbours).any():
                raise self._error(
                    int(np.isin(codes, indices).argmax()),
                    f"{spelling!r} may be missing, or a code like "
                    f"{min(texts[texts.isin(neighbours)])!r}. Set dataset.missing=[] "
                    f"to keep it, or dataset.missing=[{spelling}] if it means missing.",
                )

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
        repeats = np.roll(np.bincount(codes + 1, minlength=len(texts)), -1)  # Code -1 is last.
        counts = [repeats[group] for group in (filled, *groups)]
        return Census(len(codes), *(int(each.sum()) for each in (*counts, *groups)))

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
        """Each cell's index among the distinct texts, which are stripped, and NaN if missing."""
        codes, texts, lowered = self._texts
        usual = MISSING + (MISSING_AMONG_NUMBERS if among_numbers else ())
        spellings = usual if self.missing is None else self.missing
        absent = lowered.isin(["", *map(str.lower, spellings)])
        if self.missing and among_numbers:
            absent |= np.isin(parse_numbers(texts, self.decimal), self._marks)
        return codes, texts.mask(absent)

    def _error(self, row: int, problem: str) -> MixpipeError:
        where = f"{self.path}, row ", self.cells.index[row]
        return RowError(*where, f", column {self.name!r}: {problem}")
