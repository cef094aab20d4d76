"""Rows wherever they are kept: in memory, in a file, on a cluster or on a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixpipe.core.sparse import as_dense, cells_per_row, is_sparse
from mixpipe.core.types import Array

Result = TypeVar("Result")

_SCAN_CELLS = 2**18
_WINDOW_CELLS = 2**22


class Piece(NamedTuple):
    """Some rows, with what belongs to each."""

    rows: Any
    weights: Array | None = None
    labels: Array | None = None
    """Indices among the source's `classes`."""

    def at(self, selection: slice | Array) -> "Piece":
        """Some of them, as arrays unless they are `SparseRows`."""
        rows, *others = (None if values is None else values[selection] for values in self)
        return Piece(rows if is_sparse(rows) else as_dense(rows), *others)

    @property
    def counted(self) -> Array:
        """The rows of positive weight."""
        return self.rows if self.weights is None else self.rows[self.weights > 0]

    def empty(self, covariates: tuple[int, ...]) -> Array:
        """Which rows are no evidence: they lack a covariate, or every other cell."""
        others = np.delete(np.arange(self.rows.shape[1]), covariates) if covariates else slice(None)
        empty = np.isnan(self.rows[:, 0 if isinstance(others, slice) else others[0]])
        if empty.any():
            empty[empty] = np.isnan(as_dense(self.rows[empty][:, others])).all(axis=1)
        return empty | self.lacks(covariates) if covariates else empty

    def lacks(self, indices: tuple[int, ...]) -> Array:
        """Which rows miss a cell in any of these columns."""
        return np.asarray(np.isnan(as_dense(self.rows[:, indices])).any(axis=1))

    @staticmethod
    def join(pieces: Sequence["Piece"]) -> "Piece":
        fields = zip(*pieces, strict=True)
        return Piece(*(None if each[0] is None else np.concatenate(each) for each in fields))


Work = Callable[[int, Piece], Result]
"""A function of a piece, and of the number of its first row."""


class Source(ABC):
    """Stands for `Data.rows` where they are not an array in memory. Only `read` is required."""

    shape: tuple[int, int]
    weighted: bool = False
    classes: Array | None = None
    """The known classes in sorted order, if the pieces have labels."""
    portable: bool = False
    """Whether it pickles into a small recipe, by which another machine can read the rows."""
    cuts: Sequence[int] | None = None
    """The rows at which reading is cheap to begin, from 0, if that is not all of them."""

    @property
    def row_cells(self) -> int:
        """How many cells are stored for a row that is read, on average."""
        return self.shape[1]

    @abstractmethod
    def read(self, rows: slice) -> Piece:
        """A run of rows. Several threads may call this at once."""

    def take(self, indices: Array) -> Piece:
        """The rows at these ascending indices."""
        step = max(1, _WINDOW_CELLS // self.shape[1])
        windows = np.split(indices, np.flatnonzero(np.diff(indices // step)) + 1)
        return Piece.join([*map(self._take_near, windows)])

    def _take_near(self, indices: Array) -> Piece:
        return self.read(slice(indices[0], indices[-1] + 1)).at(indices - indices[0])

    def fold(self, work: Work[Result], merge: Callable[[Result, Result], Result]) -> Result:
        """`work` on all the rows, a few megabytes at a time and where they are; merged in order."""
        cuts = runs(self.shape[0], max(1, _SCAN_CELLS // self.row_cells))
        return reduce(merge, (work(rows.start, self.read(rows)) for rows in cuts))

    def count_empty(self, covariates: tuple[int, ...]) -> int:
        return self.fold(lambda _, piece: int(piece.empty(covariates).sum()), add)

    def changed(self, change: Work[Piece]) -> "Source":
        """The same rows, with other columns or weights."""
        return Changed(self, change)


class InMemory(Source):
    def __init__(self, piece: Piece, classes: Array | None = None) -> None:
        self.piece, self.classes = piece, classes
        self.shape, self.weighted = piece.rows.shape, piece.weights is not None

    @property
    def row_cells(self) -> int:
        return cells_per_row(self.piece.rows)

    def read(self, rows: slice) -> Piece:
        return self.piece.at(rows)

    def take(self, indices: Array) -> Piece:
        return self.piece.at(indices)

    def count_empty(self, covariates: tuple[int, ...]) -> int:
        rows = self.piece.rows
        may_have = isinstance(rows, np.ndarray) and rows.dtype.kind == "f"
        return super().count_empty(covariates) if may_have or covariates else 0

    def changed(self, change: Work[Piece]) -> "Source":
        return InMemory(change(0, self.piece), self.classes)


class Changed(Source):
    def __init__(self, source: Source, change: Work[Piece]) -> None:
        self.source, self.change, self.classes = source, change, source.classes
        first = self.read(slice(0, 1))
        self.shape = source.shape[0], first.rows.shape[1]
        self.weighted = first.weights is not None

    def read(self, rows: slice) -> Piece:
        return self.change(rows.start, self.source.read(rows))

    def take(self, indices: Array) -> Piece:
        return self.change(int(indices[0]), self.source.take(indices))

    def fold(self, work: Work[Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.source.fold(partial(_after, self.change, work), merge)

    def changed(self, change: Work[Piece]) -> "Source":
        return Changed(self.source, partial(_after, self.change, change))


def _after(change: Work[Piece], work: Work[Result], first_row: int, piece: Piece) -> Result:
    return work(first_row, change(first_row, piece))


def runs(n_rows: int, length: int) -> Iterator[slice]:
    return (slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length))


def even_length(n_rows: int, n_runs: int) -> int:
    """That of so many runs, or of one more if two threads would otherwise get unequal shares."""
    return -(-n_rows // (n_runs + n_runs % 2 * (n_runs > 1)))
