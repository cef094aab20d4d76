"""From cells to rows, once it is settled what each column holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mixpipe.core.source import Piece
from mixpipe.core.types import Array
from mixpipe.datasets.table.column import Column, Kind

if TYPE_CHECKING:
    import pandas as pd

BLOCK_ROWS = 4096


class Spelling(NamedTuple):
    """What the columns of a file have in common."""

    path: str
    names: list[str]
    missing: list[str] | None
    decimal: str

    def column(self, cells: pd.DataFrame, index: int) -> Column:
        return Column(self.path, self.names[index], cells[index], self.missing, self.decimal)


@dataclass
class Encoding:
    """Columns are known by their indices in the file."""

    kinds: dict[int, Kind] = field(default_factory=dict)
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    weight: int | None = None
    label: int | None = None
    classes: Array | None = None
    known: int | None = None
    known_classes: Array | None = None

    @property
    def indices(self) -> list[int]:
        used = dict.fromkeys([*self.kinds, self.weight, self.label, self.known])
        return [index for index in used if index is not None]

    @property
    def width(self) -> int:
        return len(self.kinds) + (self.known is not None)

    def values(self, column: Column, index: int) -> Array:
        return column.encoded(self.kinds[index], self.levels.get(index, ()))

    def piece(self, column: Callable[[int], Column]) -> Piece:
        columns = [self.values(column(index), index) for index in self.kinds]
        if self.known is not None and self.known_classes is not None:
            columns.append(column(self.known).known_codes(self.known_classes))
        rows = stacked(columns)
        weights = None if self.weight is None else column(self.weight).weights()
        if self.label is None or self.classes is None:
            return Piece(rows, weights)
        return Piece(rows, weights, column(self.label).labels(self.classes))


def stacked(columns: list[Array]) -> Array:
    rows = np.empty((len(columns[0]), len(columns)))
    for start in range(0, len(rows), BLOCK_ROWS):  # Whole columns would each evict the cache.
        block = rows[start : start + BLOCK_ROWS]
        np.stack([column[start : start + BLOCK_ROWS] for column in columns], axis=1, out=block)
        block += 0  # Else the sign of -0 would depend on whether its chunk holds a fraction.
    return rows
