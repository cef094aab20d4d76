"""A user's own file, read whole or a chunk at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

from mixpipe.core.data import Data, Levels
from mixpipe.core.errors import MixpipeError
from mixpipe.core.numbering import numbered_as_in_file
from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.datasets.table import streaming
from mixpipe.datasets.table.arrays import Hdf5, Npy, Npz
from mixpipe.datasets.table.choosing import Choice
from mixpipe.datasets.table.chunked import TooLarge, Typed
from mixpipe.datasets.table.delimited import Delimited
from mixpipe.datasets.table.encoding import Spelling, stacked
from mixpipe.datasets.table.grid import Grid, folded
from mixpipe.datasets.table.memory import allowance, chunk_bytes
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.parquet import Parquet
from mixpipe.datasets.table.workbook import read_workbook, workbook_bytes

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
HDF5 = (".h5", ".hdf5", ".hdf")


@register("dataset", "table")
@dataclass
class Table(Options):
    """Your own file: CSV or other text, xlsx, Parquet, NumPy or HDF5."""

    reusable = True

    def __post_init__(self) -> None:
        if self.max_memory is not None:
            allowance(self.max_memory)  # Which checks it.

    def including(self, columns: Sequence[str]) -> Self:
        """The same table with these columns among its rows, whatever would leave them out."""
        other = copy(self)
        other.included = tuple(columns)
        return other

    def load(self) -> Data:
        import pyarrow as pa

        data = self._load()
        pa.default_memory_pool().release_unused()  # Else it keeps what the cells took.
        return data

    def _load(self) -> Data:
        allowed = allowance(self.max_memory)
        file = self._open(allowed)
        if isinstance(file, Grid):
            return self._in_memory(file)
        if isinstance(file, Typed):
            if file.row_bytes(bool(self.missing)) * file.n_rows > allowed:
                return streaming.stream_typed(file, self, allowed)
            return self._in_memory(file.head(file.n_rows))
        written = {folded(name) for name in [*(self.text or []), self.label, self.known] if name}
        # A spelling such as -99 can be matched only before it becomes a number.
        indices = {
            p for p, name in enumerate(file.names) if self.missing or folded(name) in written
        }
        with suppress(TooLarge):
            return self._in_memory(file.whole(indices, allowed))
        return streaming.stream_text(file, self, allowed, indices)

    def locate(self) -> Data:
        """Rows that the workers of a cluster read for themselves, if the file's form allows."""
        path, allowed = self._path(), allowance(self.max_memory)
        if path.is_dir() or path.suffix.lower() in (*PARQUET, *HDF5, ".npy"):
            file = self._open(allowed)
            assert isinstance(file, Typed)
            return streaming.locate(file, self, allowed)
        return self.load()

    def grids(self) -> Iterator[Grid]:
        """Every column, a chunk of rows at a time, with each cell as it was written."""
        allowed = allowance(self.max_memory)
        file = self._open(allowed)
        return iter([file]) if isinstance(file, Grid) else file.grids(chunk_bytes(allowed))

    def rows_for(
        self, grid: Grid, names: Sequence[str], levels: Levels, classes: Array | None
    ) -> Array:
        """The columns that a model was fitted to, of the kinds that they had then.

        Any `known` column follows, as codes of the model's `classes`.
        """
        spelling = Spelling(self.path, grid.names, self.missing, grid.decimal)
        columns = {name: spelling.column(grid.cells, grid.index(name)) for name in names}
        # Only those that were asked for can have been dates.
        asked_for = set(map(folded, [*(self.columns or ()), *self.included]))
        for name, column in columns.items():
            if name not in levels and column.holds_dates and folded(name) not in asked_for:
                column.numbers()  # Which names the first date.
        encoded = [
            replace(column, name=name).encoded("words", levels[name])
            if name in levels
            else column.encoded(column.quantity, choosing=False)
            for name, column in columns.items()
        ]
        if self.known and classes is not None:
            known = spelling.column(grid.cells, grid.index(self.known))
            encoded.append(known.known_codes(classes))
        return stacked(encoded)

    def _path(self) -> Path:
        path = Path(self.path).expanduser()
        if not (path.is_file() or path.is_dir()):
            raise MixpipeError(f"There is no file {path.absolute()} (dataset.path).")
        return path

    def _open(self, allowed: float) -> Typed | Delimited | Grid:
        """A workbook is read at once."""
        path = self._path()
        suffix = PARQUET[0] if path.is_dir() else path.suffix.lower()
        if suffix in WORKBOOKS:
            if (needed := workbook_bytes(path)) > allowed:
                raise MixpipeError(
                    f"{path} needs about {needed / 1e6:,.1f} MB, and a workbook cannot be "
                    "streamed. Raise dataset.max_memory, or save the sheet as CSV."
                )
            return read_workbook(path, self)
        if suffix in HDF5:
            return Hdf5(path, self.sheet and self.sheet.lstrip("/"))
        if suffix in (".npy", ".npz"):
            archived = suffix == ".npz"
            return Npz(path, self.sheet, self.scratch, allowed) if archived else Npy(path, None)
        if self.sheet:
            raise MixpipeError(f"{path} has no sheets; leave out dataset.sheet.")
        return Parquet(path) if suffix in PARQUET else Delimited(path, self)

    def _in_memory(self, grid: Grid) -> Data:
        choice = Choice(self, grid)
        column = cache(partial(choice.spelling.column, grid.cells))
        with numbered_as_in_file(grid.skipped):
            choice.settle(column)
            return choice.data(choice.encoding.piece(column), len(grid.cells))
