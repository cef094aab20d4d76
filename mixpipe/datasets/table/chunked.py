"""What every file that can be read a chunk at a time offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.table.grid import Grid, no_rows
from mixpipe.datasets.table.layout import HEAD
from mixpipe.datasets.table.memory import NUMBER_BYTES, TEXT_BYTES
from mixpipe.datasets.table.stored import FileArray

if TYPE_CHECKING:
    import pandas as pd


class TooLarge(Exception):
    """Reading the file whole would take more memory than is allowed."""


class Typed(ABC):
    """A file whose columns have types, and whose rows can be read from any one onwards.

    It holds nothing open, so it pickles.
    """

    path: Path
    names: list[str]
    n_rows: int
    cuts: Sequence[int] | None = None
    plain: FileArray | None = None
    """Where the file's bytes are the rows as they stand."""

    @abstractmethod
    def _frames(self, rows: slice, indices: Sequence[int], length: int) -> Iterator[pd.DataFrame]:
        """Some rows of some columns, at most `length` at a time."""

    def chunks(self, rows: slice, indices: Sequence[int], length: int) -> Iterator[pd.DataFrame]:
        """Numbers or text, labelled with the indices of their rows and columns."""
        import pandas as pd

        first, stop, _ = rows.indices(self.n_rows)
        for frame in self._frames(slice(first, stop), indices, length):
            frame.columns, frame.index = pd.Index(indices), pd.RangeIndex(first, first + len(frame))
            for index, dtype in zip(indices, frame.dtypes, strict=True):
                if dtype.kind not in "iufb" and not isinstance(dtype, pd.StringDtype):
                    frame[index] = frame[index].astype(object).map(_text, na_action="ignore")
            first += len(frame)
            yield frame

    def head(self, n_rows: int) -> Grid:
        import pandas as pd

        if not (self.names and self.n_rows):
            raise no_rows(self.path)
        frames = list(self.chunks(slice(n_rows), range(len(self.names)), n_rows))
        cells = frames[0] if len(frames) == 1 else pd.concat(frames)
        return Grid(self.path, [name.strip() for name in self.names], cells, typed=True)

    def grids(self, n_bytes: int) -> Iterator[Grid]:
        like, length = self.head(1), max(1, int(n_bytes / self.row_bytes(as_text=True)))
        for cells in self.chunks(slice(None), range(len(self.names)), length):
            yield replace(like, cells=cells, first_row=cells.index[0])

    def row_bytes(self, as_text: bool) -> float:
        """What a row takes at the peak of reading, judged by the first few."""
        return row_bytes(self.head(HEAD).cells, as_text)


def row_bytes(cells: pd.DataFrame, as_text: bool = False) -> float:
    return sum(
        (TEXT_BYTES if as_text else NUMBER_BYTES)
        if dtype.kind in "iufb"
        else TEXT_BYTES + 4 * cells[index].memory_usage(index=False, deep=True) / max(1, len(cells))
        for index, dtype in cells.dtypes.items()
    )


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


@contextmanager
def readable(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except MixpipeError:
        raise
    except (OSError, ValueError, TypeError, NotImplementedError, EOFError, BadZipFile) as error:
        reason = str(error).split(". ")[0].partition("\n")[0]
        raise MixpipeError(f"Cannot read {path} as {form}: {reason}") from None
