"""Batches as the rows of a fit: converted here and now, or by whoever reads them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mixpipe.backends.threads import Workers
from mixpipe.core.data import UNKNOWN_CLASS
from mixpipe.core.source import Piece, Result, Source, Work, runs
from mixpipe.core.types import Array
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.file import Batch, File


@dataclass
class Conversion:
    fitted: list[Column]
    known: Column | None = None
    weight: Column | None = None
    label: Column | None = None
    n_unlabelled: int = 0

    def __post_init__(self) -> None:
        self.columns = [*filter(None, [*self.fitted, self.known, self.weight, self.label])]
        self.indices = [*dict.fromkeys(column.index for column in self.columns)]
        self.width, self.classes = len(self.fitted) + bool(self.known), None
        if self.label and (names := self.label.classes) is not None:
            names = np.append(names, UNKNOWN_CLASS) if self.n_unlabelled else names
            self.classes, self.ranks = np.unique(names, return_inverse=True)

    def values(self, batch: Batch) -> list[Array]:
        return [column.values(batch) for column in self.columns]

    def piece(self, parts: list[list[Array]]) -> Piece:
        """From the `values` of some batches. Each is dropped once it is copied."""
        weights, labels = None, None
        if self.weight:
            weights = np.concatenate([part[self.width] for part in parts])
        if self.label:
            codes = np.concatenate([part[-1] for part in parts])
            labels = self.ranks[np.nan_to_num(codes, nan=-1).astype(int)]
        ends = np.cumsum([len(part[0]) for part in parts])
        rows = np.empty((ends[-1], self.width))

        def copy(at: int) -> None:
            columns, parts[at] = parts[at][: self.width], []
            own = rows[ends[at] - len(columns[0]) : ends[at]]
            for run in runs(len(own), 4096):  # Whole columns would each evict the cache.
                np.stack([values[run] for values in columns], axis=1, out=own[run])
                own[run] += 0  # The sign of a zero would change the checksum.

        Workers().share(copy, range(len(parts)))
        return Piece(rows, weights, labels)


class Located(Source):
    """Rows that stay in their file."""

    portable = True

    def __init__(self, file: File, n_rows: int, conversion: Conversion) -> None:
        self.file, self.conversion, self.cuts = file, conversion, file.cuts
        self.shape, self.classes = (n_rows, conversion.width), conversion.classes
        self.weighted = bool(conversion.weight)

    def _values(self, rows: slice) -> Iterator[tuple[Array, list[Array]]]:
        for batch in self.file.batches(self.conversion.indices, slice(rows.start or 0, rows.stop)):
            yield batch.rows, self.conversion.values(batch)

    def read(self, rows: slice) -> Piece:
        return self.conversion.piece([values for _, values in self._values(rows)])

    # A row group is decoded from its start, so these two go through the file once.
    def take(self, indices: Array) -> Piece:
        found = self._values(slice(indices[0], indices[-1] + 1))
        chosen = ((np.isin(rows, indices), columns) for rows, columns in found)
        return self.conversion.piece([[each[own] for each in columns] for own, columns in chosen])

    def fold(self, work: Work[Result], merge: Callable[[Result, Result], Result]) -> Result:
        found = self._values(slice(None))
        return reduce(merge, (work(rows[0], self.conversion.piece([own])) for rows, own in found))
