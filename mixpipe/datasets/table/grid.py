"""What every file format is read into: named columns of cells."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd

MAX_COLUMNS = 10_000


def folded(name: str) -> str:
    """A name without the case, padding and Unicode form that people do not see as part of it."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise MixpipeError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def no_rows(path: Path) -> MixpipeError:
    return MixpipeError(f"{path} has no rows.")


def choose_part(path: Path, what: str, parts: list[str], wanted: str) -> str:
    """The sheet or array that `dataset.sheet` names."""
    for part in sorted(parts, key=lambda part: part != wanted):
        if folded(part) == folded(wanted):
            return part
    raise unknown(f"{what} of {path} (dataset.sheet):", wanted, parts)


@dataclass
class Grid:
    path: Path
    names: list[str]
    cells: pd.DataFrame
    """Columns by position, since names may repeat. Only empty cells are NaN.
    Of a streamed file, the first rows."""
    notes: list[str] = field(default_factory=list)
    """What was decided about the file's form."""
    separator: str = ","
    decimal: str = "."
    originals: pd.DataFrame | None = None
    """The cells in their own types, where the file has types that text would lose."""
    typed: bool = False
    """Whether the file itself says which are the names."""
    first_row: int = 0
    """Of a chunk, its index among the rows that are kept."""
    skipped: Array | None = None
    """The file's empty rows so far, as in `Data`."""

    def __post_init__(self) -> None:
        if self.cells.empty:
            raise no_rows(self.path)
        self.cells = self.cells.reset_index(drop=True)
        self.cells.index += self.first_row

    @property
    def n_rows_so_far(self) -> int:
        return self.first_row + len(self.cells) + (0 if self.skipped is None else len(self.skipped))

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(folded(name), []).append(index)
        return indices

    def indices(self, name: str) -> list[int]:
        """The columns of that very name, or else those that differ only in case or padding."""
        alike = self._indices.get(folded(name))
        if not alike:
            raise unknown("column", name, self.names)
        return [index for index in alike if self.names[index] == name] or alike

    def index(self, name: str) -> int:
        first, *others = self.indices(name)
        if others:
            raise MixpipeError(f"{self.path} has {len(others) + 1} columns named {name!r}.")
        return first
