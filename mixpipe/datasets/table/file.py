"""What every format is read as: named columns, in batches of Arrow arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.frames import folded
from mixpipe.core.types import Array
from mixpipe.datasets.table.memory import batch_bytes
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.stored import FileArray

MAX_COLUMNS = 10_000
Types = Mapping[int, pa.DataType]
"""What a survey has found columns to hold so far. Text is parsed faster for knowing it."""


class Batch(NamedTuple):
    rows: Array
    """Their indices in the file."""
    cells: dict[int, pa.Array]
    """By position, since names may repeat."""


class Declared(NamedTuple):
    """What a file says of a column."""

    title: str = ""
    missing: Sequence[str] = ()
    labels: Sequence[tuple[str, str]] = ()
    """Each code in order, with the label that the cells hold in its place."""
    ordinal: bool = False
    decimal: str = ""
    """A point, if some of its texts are the file's own numbers."""


class File(ABC):
    """It holds nothing open, so it pickles."""

    names: list[str]
    separator = ","
    n_rows: int | None = None
    """Where it is known before the rows are read, they can be read from any one onwards."""
    portable = False
    """Whether workers can read any of its rows for themselves."""
    end: int | None = None
    """Of a sheet that has been read: how many rows it has, with the empty ones."""
    cuts: Sequence[int] | None = None
    plain: FileArray | None = None
    """Where the file's bytes are the rows as they stand."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.batch_bytes = path, batch_bytes(options.allowance)
        self.notes: list[str] = []
        self.declared: dict[int, Declared] = {}
        self.beside: set[int] = set()
        """The columns of notes beside the table."""

    @abstractmethod
    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]: ...

    @property
    def batch_rows(self) -> int:
        return max(1, self.batch_bytes // (8 * len(self.names)))

    def batches(self, indices: Sequence[int], rows: slice = slice(0, None)) -> Iterator[Batch]:
        first = rows.start
        for columns in self._columns(indices, rows):
            if count := len(columns[0]):
                cells = dict(zip(indices, columns, strict=True))
                yield Batch(np.arange(first, first := first + count), cells)
        if not first:
            raise MixpipeError(f"{self.path} has no rows.")

    def filled(self, indices: Sequence[int], types: Types, start: int = 0) -> Iterator[Batch]:
        """The batches without any empty rows that people have left between the others."""
        return self.batches(indices, slice(start, None))

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(folded(name), []).append(index)
        return indices

    def indices(self, name: str) -> list[int]:
        """The columns of that very name, or else those that differ only in case or padding."""
        if not (alike := self._indices.get(folded(name))):
            raise unknown("column", name, self.names)
        return [index for index in alike if self.names[index] == name] or alike

    def index(self, name: str) -> int:
        first, *others = self.indices(name)
        if others:
            raise MixpipeError(f"{self.path} has {len(others) + 1} columns named {name!r}.")
        return first


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise MixpipeError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def choose_part(path: Path, what: str, parts: list[str], wanted: str) -> str:
    """The sheet or array that `dataset.sheet` names."""
    for part in sorted(parts, key=lambda part: part != wanted):
        if folded(part) == folded(wanted):
            return part
    raise unknown(f"{what} of {path} (dataset.sheet):", wanted, parts)


@contextmanager
def readable(path: Path, form: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file."""
    try:
        yield
    except (MixpipeError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).split(". ")[0].partition("\n")[0].rstrip(".")
        raise MixpipeError(f"Cannot read {path} as {form}: {reason}.") from error
