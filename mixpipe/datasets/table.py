"""A user's own file: which of its columns are fitted, and as what."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from mixpipe.core.data import UNKNOWN_CLASS, Data, Levels
from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import encode_frame
from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.datasets.binary import read_hdf5, read_numpy, read_parquet
from mixpipe.datasets.cells import Column, parse_numbers
from mixpipe.datasets.delimited import read_delimited
from mixpipe.datasets.grid import Grid, Verbatim, folded
from mixpipe.datasets.layout import HEADER
from mixpipe.datasets.reading import describe
from mixpipe.datasets.relevance import reason_to_leave_out
from mixpipe.datasets.workbook import read_workbook

READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5),
}

BLOCK_ROWS = 4096


@register("dataset", "table")
@dataclass
class Table:
    """Your own file: CSV or other text, xlsx, Parquet, NumPy or HDF5."""

    path: str
    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    exclude: list[str] | None = None
    label: str | None = None
    weight: str | None = None
    sheet: str | None = None
    """A workbook's sheet, or an array in an HDF5 or .npz file."""
    text: list[str] | None = None
    """Columns to read as categories, whatever they hold."""
    missing: list[str] | None = None
    """What means missing besides an empty cell, in place of the usual spellings."""
    header: bool | None = None
    """Whether the table's first line holds names."""
    skip: Annotated[int, Meta(ge=0)] | None = None
    """How many lines lie above the table."""
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    def load(self) -> Data:
        written = {folded(name) for name in [*(self.text or []), self.label] if name}
        # A spelling such as -99 can be matched only before it becomes a number.
        grid = self.read(lambda name: bool(self.missing) or folded(name) in written)
        text = {grid.place(name) for name in self.text or []}
        fitted, others = self._choose(grid, text)
        values = {
            column.name: column.words() if place in text else column.values()
            for place, column in fitted.items()
        }
        rows, levels = _encode(values)
        if self.header is None and all(name in levels.get(name, ()) for name in values):
            raise MixpipeError(f"The first line of {self.path} recurs among its cells. {HEADER}")
        if self.skip is None and len(levels) == len(values) > 1 and len(rows) >= 30:
            alone = (rows == rows[0]).sum(axis=0) == 1
            if alone.all() and max(map(len, levels.values())) < len(rows) / 5:
                raise MixpipeError(
                    f"No cell of row 1 of {self.path} occurs again, so it may be a second line of "
                    "names. Remove one of the two, or set dataset.skip=1 to take that one."
                )
        weights = self._column(grid, grid.place(self.weight)).weights() if self.weight else None
        data = Data(rows, tuple(values), self._labels(grid), weights, levels=levels)
        dates = {column.name for column in fitted.values() if column.holds_dates}
        return replace(data, reading=describe(grid, values, levels, dates, others))

    def read(self, verbatim: Verbatim = lambda name: True) -> Grid:
        """Every column; by default, with each cell as it was written."""
        path = Path(self.path).expanduser()
        if not path.is_file():
            raise MixpipeError(f"There is no file {path.absolute()} (dataset.path).")
        reader = READERS.get(path.suffix.lower(), read_delimited)
        if self.sheet and reader in (read_delimited, read_parquet):
            raise MixpipeError(f"{path} has no sheets; leave out dataset.sheet.")
        return reader(path, self, verbatim)

    def rows_for(self, grid: Grid, names: Sequence[str], levels: Levels) -> Array:
        """The columns that a model was fitted to, of the kinds that they had then."""
        columns = {name: self._column(grid, grid.place(name)) for name in names}
        asked_for = set(map(folded, self.columns or ()))  # Only those can have been dates.
        for name, column in columns.items():
            if name not in levels and column.holds_dates and folded(name) not in asked_for:
                column.numbers()  # Which names the first date.
        values = {
            name: column.words() if name in levels else column.quantities()
            for name, column in columns.items()
        }
        return _encode(values, levels)[0]

    def _column(self, grid: Grid, place: int) -> Column:
        return Column(self.path, grid.names[place], grid.cells[place], self.missing, grid.decimal)

    def _choose(
        self, grid: Grid, text: set[int]
    ) -> tuple[dict[int, Column], list[tuple[str, str]]]:
        """The columns to fit by their places, and what became of each of the others."""
        parts = [(self.label, "the label"), (self.weight, "the weight")]
        roles = [(grid.place(name), role) for name, role in parts if name]
        named = [grid.place(name) for name in self.columns or []]
        for place, count in Counter([*named, *(place for place, _ in roles)]).items():
            if count > 1:
                name = grid.names[place]
                raise MixpipeError(f"dataset.columns, .label and .weight name {name!r} twice.")
        excluded = [place for name in self.exclude or [] for place in grid.places(name)]
        unfitted = dict.fromkeys(excluded, "left out: in dataset.exclude") | dict(roles)
        candidates = [place for place in named or range(len(grid.names)) if place not in unfitted]
        if self.header is None and not named:
            self._refuse_numeric_names(grid, candidates)
        fitted = {}
        for place in candidates:
            column, asked = self._column(grid, place), named or place in text
            if not asked and (reason := reason_to_leave_out(column, bool(self.weight))):
                unfitted[place] = f"left out: {reason}"
            elif column.name:
                fitted[grid.place(column.name)] = column  # The look-up refuses a repeated name.
            else:
                raise MixpipeError(
                    f"Column {place + 1} of {self.path} has no name. "
                    "Name it, leave it out with dataset.columns=[...], or pass over a title "
                    "with dataset.skip."
                )
        others = [
            (name or f"column {place + 1}", unfitted.get(place, "left out: not in dataset.columns"))
            for place, name in enumerate(grid.names)
            if place not in fitted
        ]
        if not fitted:
            reasons = "; ".join(f"{name!r} is {reason}" for name, reason in others[:6])
            raise MixpipeError(
                f"{self.path} has no column to fit: {reasons}. "
                "Name some in dataset.columns, or check dataset.separator."
            )
        return fitted, others

    def _refuse_numeric_names(self, grid: Grid, places: list[int]) -> None:
        import pandas as pd

        names = pd.Series([grid.names[place] for place in places], dtype=str)
        typed = grid.path.suffix.lower() in READERS and not grid.notes  # Its names are certain.
        if not typed and np.isfinite(parse_numbers(names, grid.decimal)).any():
            raise MixpipeError(
                f"The first line of {self.path} holds numbers. {HEADER} "
                "If it is a title, set dataset.skip."
            )

    def _labels(self, grid: Grid) -> Array | None:
        if not self.label:
            return None
        labels = self._column(grid, grid.place(self.label)).labels()
        if n_unknown := np.count_nonzero(labels == UNKNOWN_CLASS):
            logging.getLogger("mixpipe").warning(
                f"Warning: {self.label!r} is missing in {n_unknown:,} of {len(labels):,} rows. "
                "They are fitted, and left out of the metrics."
            )
        return labels


def _encode(values: dict[str, Any], levels: Levels | None = None) -> tuple[Array, Levels]:
    """Rows from columns that are arrays of numbers or series of text."""
    import pandas as pd

    text = {name: cells for name, cells in values.items() if isinstance(cells, pd.Series)}
    codes, found = encode_frame(pd.DataFrame(text, dtype="string"), list(text), levels)
    columns = list((values | dict(zip(text, codes.T, strict=True))).values())
    rows = np.empty((len(columns[0]), len(columns)))
    for start in range(0, len(rows), BLOCK_ROWS):  # Whole columns would each evict the cache.
        block = slice(start, start + BLOCK_ROWS)
        np.stack([column[block] for column in columns], axis=1, out=rows[block])
    return rows, found
