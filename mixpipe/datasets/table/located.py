"""Rows that stay in their file, and are converted by whoever reads them."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from mixpipe.core.source import Piece, Result, Source, Work
from mixpipe.core.types import Array
from mixpipe.datasets.table.chunked import Typed
from mixpipe.datasets.table.encoding import Encoding, Spelling


class Located(Source):
    portable = True

    def __init__(self, file: Typed, spelling: Spelling, encoding: Encoding, length: int) -> None:
        self.file, self.spelling, self.encoding, self.length = file, spelling, encoding, length
        self.shape, self.cuts = (file.n_rows, encoding.width), file.cuts
        self.weighted, self.classes = encoding.weight is not None, encoding.classes

    def _pieces(self, rows: slice) -> Iterator[tuple[int, Piece]]:
        """Each with the number of its first row."""
        for cells in self.file.chunks(rows, self.encoding.indices, self.length):
            yield cells.index[0], self.encoding.piece(partial(self.spelling.column, cells))

    def read(self, rows: slice) -> Piece:
        start, stop, _ = rows.indices(self.shape[0])
        count = max(0, stop - start)
        whole = Piece(
            np.empty((count, self.shape[1])),
            np.empty(count) if self.weighted else None,
            None if self.classes is None else np.empty(count, np.intp),
        )
        for first, piece in self._pieces(rows):
            for target, values in zip(whole, piece, strict=True):
                if target is not None:
                    target[first - start : first - start + len(piece.rows)] = values
        return whole

    # A row group is decoded from its start, so these two go through the file once.
    def take(self, indices: Array) -> Piece:
        taken = []
        for first, piece in self._pieces(slice(indices[0], indices[-1] + 1)):
            low, high = np.searchsorted(indices, [first, first + len(piece.rows)])
            taken.append(piece.at(indices[low:high] - first))
        return Piece.join(taken)

    def fold(self, work: Work[Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, (work(*numbered) for numbered in self._pieces(slice(None))))
