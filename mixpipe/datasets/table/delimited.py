"""A delimited text file as a grid of cells, or a message that says why it is not one."""

from __future__ import annotations

import csv
import lzma
import re
import warnings
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from gzip import BadGzipFile
from itertools import chain, islice
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.table.chunked import TooLarge, row_bytes
from mixpipe.datasets.table.dialect import SEPARATORS, Dialect
from mixpipe.datasets.table.footers import Footer
from mixpipe.datasets.table.grid import Grid, no_rows
from mixpipe.datasets.table.layout import HEAD, LAYOUT, find_layout, refuse_thousands
from mixpipe.datasets.table.memory import NUMBER_BYTES, TEXT_BYTES
from mixpipe.datasets.table.options import Options

if TYPE_CHECKING:
    import pandas as pd


class Delimited:
    """Columns that are wanted `as_written`, by index, are not turned into numbers."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options, self.lines_checked = path, options, False
        with self._readable():
            self.dialect = dialect = Dialect.open(path, options)
            head = [cells for _, cells in islice(dialect.lines(), HEAD + (options.skip or 0))]
            self.decimal = options.decimal or dialect.decimal(head)
            self.layout = find_layout(path, head, options.header, options.skip, self.decimal)
            first_row = self.layout.first_row
            self.sample = list(islice(dialect.text(), first_row, first_row + HEAD))
        self.names = names = self.layout.names
        if not options.decimal and self.decimal == ".":
            refuse_thousands(path, head)
        # With the wrong separator, whole lines would pass for the levels of one column.
        if len(names) == 1 and not options.separator and re.search("[,;\t|]", names[0]):
            raise MixpipeError(f"The first line of {path} is one cell. {LAYOUT}")

    def footer(self) -> Footer:
        with self._readable():
            blank = self.dialect.blank_rows(self.layout.first_row) if self.names[1:] else None
        return Footer(self.path, self.decimal, blank)

    def grid(self, cells: pd.DataFrame) -> Grid:
        separator, encoding = self.dialect.separator, self.dialect.encoding
        notes = [f"separated by {SEPARATORS.get(separator, repr(separator))}"]
        notes = notes * (len(self.names) > 1) + ["decimal commas"] * (self.decimal == ",")
        notes += [encoding.replace("_", "-")] * (encoding != "utf_8") + self.layout.notes
        return Grid(self.path, self.names, cells, notes, separator, self.decimal)

    def whole(self, as_written: Collection[int], allowed: int) -> Grid:
        import pandas as pd

        with self._readable():
            size = self.dialect.size(allowed / 2)
            n_rows = size * len(self.sample) / max(1, sum(map(len, self.sample)))
            as_text = n_rows * len(self.names) * TEXT_BYTES + 4 * size
            if as_text > allowed and max(2 * size, n_rows * self._row_bytes(as_written)) > allowed:
                raise TooLarge
            try:
                cells = self._parse(as_written, low_memory=True)
            except pd.errors.DtypeWarning:  # A late word: the column's cells must all stay text.
                cells = None
            if cells is None:
                if as_text > allowed:
                    raise TooLarge
                cells = self._parse(as_written, low_memory=False)
            cells = self._checked(cells, as_written)
        footer = self.footer()
        grid = self.grid(footer.whole(cells))
        grid.notes, grid.skipped = grid.notes + footer.notes, footer.skipped
        return grid

    def grids(self, n_bytes: int) -> Iterator[Grid]:
        """Every cell as it was written. The last grid is complete once all are read."""
        every = range(len(self.names))

        def kept(footer: Footer) -> Iterator[pd.DataFrame]:
            return chain.from_iterable(map(footer.trimmed, self.chunks(every, n_bytes)))

        footer, grid = self.footer(), None
        for cells in kept(footer):
            first_row = footer.n_rows - len(cells)
            yield (grid := replace(self.grid(cells), first_row=first_row, skipped=footer.skipped))
        if grid is None:
            raise no_rows(self.path)
        footer.check(lambda index: (part[index] for part in kept(Footer(self.path, self.decimal))))
        grid.notes, grid.skipped = grid.notes + footer.notes, footer.skipped

    def chunks(self, as_written: Collection[int], n_bytes: int) -> Iterator[pd.DataFrame]:
        """Each takes about `n_bytes` to parse, if its rows are like those of the one before."""
        with self._readable():
            reader = self._parse(as_written, low_memory=False, iterator=True)
            cost = self._row_bytes(as_written)
        with reader:
            while True:
                # Room is left for columns of numbers to turn to text.
                length = n_bytes / max(cost, len(self.names) * 2 * NUMBER_BYTES)
                with self._readable():
                    try:
                        cells = reader.get_chunk(max(1, int(length)))
                    except StopIteration:
                        return
                    cells = self._checked(cells, as_written)
                cost = row_bytes(cells)
                yield cells

    def _row_bytes(self, as_written: Collection[int]) -> float:
        return row_bytes(self._parse(as_written, low_memory=False, nrows=HEAD))

    def _parse(self, as_written: Collection[int], **how: Any) -> Any:
        """Text is asked for as Arrow's, which pandas parses ten times quicker than its own."""
        import pandas as pd
        import pyarrow as pa

        separator, encoding = self.dialect.separator, self.dialect.encoding
        return pd.read_csv(
            self.path,
            sep=r"\s+" if separator == " " else separator,
            encoding=encoding.replace("utf_8", "utf-8"),  # Spelt so, it is not recoded.
            decimal=self.decimal,
            skiprows=self.layout.first_row,
            header=None,
            names=range(len(self.names)),
            index_col=False,
            dtype=dict.fromkeys(as_written, pd.ArrowDtype(pa.string())),
            keep_default_na=False,
            na_values=[""],
            # Padding would hide a quote; looking for it costs a fifth of the time.
            skipinitialspace=re.search(r'[ "]', "".join(self.sample)) is not None,
            skip_blank_lines=len(self.names) > 1,
            **how,
        )

    @contextmanager
    def _readable(self) -> Iterator[None]:
        import pandas as pd

        try:
            # pandas only warns when it cuts short a row that is longer than the header.
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                warnings.simplefilter("error", pd.errors.DtypeWarning)
                yield
            return
        except MixpipeError:
            raise
        except (UnicodeError, LookupError):
            encoding = self.options.encoding or "UTF-8"
            reason = f"it is not all {encoding}. Set dataset.encoding, say to cp1252."
        except pd.errors.ParserWarning:
            reason = f"its rows have more cells than its first line. {LAYOUT}"
        except (EOFError, BadGzipFile, BadZipFile, zlib.error, lzma.LZMAError):
            reason = "it is damaged or cut short."
        except (ValueError, csv.Error) as error:
            reason = f"{str(error).split('C error: ')[-1].strip().rstrip('.')}. {LAYOUT}"
        raise MixpipeError(f"Cannot read {self.path}: {reason}")

    def _checked(self, cells: pd.DataFrame, as_written: Collection[int]) -> pd.DataFrame:
        import pandas as pd

        for index in as_written:
            cells[index] = cells[index].astype(pd.StringDtype("pyarrow", na_value=nan))
        width = len(self.names)
        if width > 1 and not self.lines_checked and cells[width - 1].hasnans:
            if not self.dialect.is_regular(self.layout.first_row, width):
                self._refuse_short_lines(self.layout.first_row, width - (not self.names[-1]))
            self.lines_checked = True
        self._refuse_swallowed_rows(cells)
        return cells

    def _refuse_swallowed_rows(self, cells: pd.DataFrame) -> None:
        """Two stray quotes make one cell of all the lines between them."""
        width = cells.shape[1]
        for index, (_, column) in enumerate(cells.items()):
            if column.dtype.kind in "iufb":
                continue
            texts = column.astype(str)
            for row in texts.index[texts.str.contains("\n", regex=False, na=False)]:
                text = texts[row]
                if all(
                    line.count(self.dialect.separator) >= width - 1
                    for line in text.splitlines()[1:] or [""]
                ):
                    raise MixpipeError(
                        f"{self.path}, row {row + 1}, column {index + 1}: a quote "
                        "opens a cell that takes in the rows below. Remove the stray quotes."
                    )

    def _refuse_short_lines(self, first_row: int, width: int) -> None:
        """pandas pads them, so a footnote or a cut-off line would pass for missing cells."""
        for number, cells in islice(self.dialect.lines(), first_row, None):
            if len(cells) < width and "".join(cells).strip():
                raise MixpipeError(
                    f"Line {number} of {self.path} has only {len(cells)} of {width} "
                    "cells. Remove it, or give each missing cell its separator."
                )
