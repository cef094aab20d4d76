"""Rows in plain binary files, which are mapped anew for each read so that none stays resident."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array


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
        # Adding 0 makes the copy, and turns -0.0 into 0.0 as `Encoding` does.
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
