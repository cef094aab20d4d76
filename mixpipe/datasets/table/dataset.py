"""The plugin. The readers are slow to import, so they wait until a file is read."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

from mixpipe.core.data import Data
from mixpipe.core.registry import register
from mixpipe.datasets.table.options import Options


@register("dataset", "table")
@dataclass
class Table(Options):
    """Your own file: CSV, a workbook, Parquet, SPSS, Stata, SAS, JSON, NumPy or HDF5."""

    reusable = True

    def __post_init__(self) -> None:
        if self.max_memory is not None:
            self.allowance  # noqa: B018  (Checks it.)

    def including(self, columns: Sequence[str]) -> Self:
        """The same table with these columns among its rows, whatever would leave them out."""
        other = copy(self)
        other.included = tuple(columns)
        return other

    def only(self, columns: Sequence[str]) -> Self:
        """The same table with just these columns, and any that are included."""
        other = copy(self)
        other.columns = list(columns)
        other.included = (*self.included, *columns)
        return other

    def load(self, for_workers: bool = False) -> Data:
        from mixpipe.datasets.table.loading import load

        return load(self, for_workers)

    def locate(self) -> Data:
        """Rows that the workers of a cluster read for themselves, if the file's form allows."""
        return self.load(for_workers=True)
