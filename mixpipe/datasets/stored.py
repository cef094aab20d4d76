"""Rows in plain binary files, which are mapped anew for each read so that none stays resident."""

from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array


class FileArray(NamedTuple):
    file: Path | BinaryIO
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int = 0
    order: Literal["C", "F"] = "C"

    def mapped(self) -> Array:
        return np.asarray(
            np.memmap(self.file, self.dtype, "r", self.offset, self.shape, self.order)
        )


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

    def read(self, rows: slice) -> Piece:
        return Piece(*(array.mapped()[rows] if array else None for array in self.arrays))
