"""Rows in plain binary files, which are mapped anew for each read so that none stays resident."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal, NamedTuple

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array
from mixpipe.datasets.download import cache_folder


class FileArray(NamedTuple):
    file: Any
    """A path, or an open file."""
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int = 0
    order: Literal["C", "F"] = "C"

    def mapped(self) -> Array:
        return np.asarray(
            np.memmap(self.file, self.dtype, "r", self.offset, self.shape, self.order)
        )

    def copied(self, selection: slice | Array) -> Array:
        # Adding 0 makes the copy, and turns -0.0 into 0.0 as the reader does.
        return np.add(self.mapped()[selection], 0, order="C")


class Stored(Source):
    def __init__(
        self,
        rows: FileArray,
        weights: FileArray | None = None,
        labels: FileArray | None = None,
        classes: Array | None = None,
    ) -> None:
        self.arrays, self.classes = (rows, weights, labels), classes
        self.shape, self.weighted = (rows.shape[0], rows.shape[1]), weights is not None
        self.portable = all(isinstance(array.file, Path) for array in self.arrays if array)

    def read(self, rows: slice | Array) -> Piece:
        return Piece(*(array.copied(rows) if array else None for array in self.arrays))

    def _take_near(self, indices: Array) -> Piece:
        return self.read(indices)


class Scratch:
    """A temporary file with no name, so that nothing is left however the process ends."""

    def __init__(self, folder: str | None) -> None:
        # Not the system's temporary folder, which is often kept in memory.
        self.folder = Path(folder).expanduser() if folder else cache_folder()
        self.size = 0
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.file = TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def __getattr__(self, name: str) -> Any:
        """To NumPy, it is the file."""
        return getattr(object.__getattribute__(self, "file"), name)

    def append(self, content: Any) -> None:
        rest = memoryview(content).cast("B")
        self.size += len(rest)
        with self._writing():
            while rest:
                rest = rest[self.file.write(rest) :]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MixpipeError(
                f"Cannot write a temporary copy of the rows in {self.folder}: {error.strerror}. "
                "Set dataset.scratch to a folder with room for it."
            ) from None


def copied(pieces: Iterable[Piece], folder: str | None, classes: Array | None) -> Stored:
    files, n_rows = [Scratch(folder) for _ in Piece._fields], 0
    for piece in pieces:
        n_rows += len(piece.rows)
        for file, values in zip(files, piece, strict=True):
            if values is not None:
                file.append(values)
    arrays: list[Any] = [
        None if values is None else FileArray(file, values.dtype, (n_rows, *values.shape[1:]))
        for file, values in zip(files, piece, strict=True)
    ]
    return Stored(arrays[0], arrays[1], arrays[2], classes)
