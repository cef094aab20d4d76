"""A table that people lay out by hand, with empty rows, and totals and notes below it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from mixpipe.core.errors import MixpipeError, counted, listed
from mixpipe.core.types import Array
from mixpipe.datasets.table.file import Batch, File, Types
from mixpipe.datasets.table.layout import HEAD, Lines, find_layout
from mixpipe.datasets.table.options import USUAL, Options
from mixpipe.datasets.table.spellings import MISSING, flags, is_numeric, tidied
from mixpipe.datasets.table.totals import find_foot, find_subtotal

_FIRST_ROWS = 10_000
"""Subtotals are looked for among so many, which the first batch therefore holds."""


class Sheet(File):
    odd_lines: Sequence[str] = ()
    """Notes at the end that are not even laid out as rows."""

    def _lay_out(self, head: Lines, options: Options) -> int:
        """Returns the index of the first line of data."""
        self.names, first_row, notes, self.beside = find_layout(self.path, head, options)
        usual = () if USUAL in options.missing_by_column() else MISSING
        self.nulls = ["", *usual, *map(str.upper, usual)]
        self.own = [index for index in range(len(self.names)) if index not in self.beside]
        self.notes += notes
        return first_row

    @abstractmethod
    def _blocks(self, types: Types) -> Iterator[pa.Table]:
        """Every line below the names."""

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        return ([block[index].combine_chunks() for index in indices] for block in self._body({}))

    def filled(self, indices: Sequence[int], types: Types, start: int = 0) -> Iterator[Batch]:
        for block in self._body(types):
            kept, rows = block.select(indices), np.arange(start, start := start + len(block))
            if len(self.names) > 1 and (empty := self._empty(block)).any():  # Else, missing cells.
                kept, rows = kept.filter(~empty), rows[~empty]
            if len(rows):
                columns = (cells.combine_chunks() for cells in kept)
                yield Batch(rows, dict(zip(indices, columns, strict=True)))

    def _empty(self, block: pa.Table) -> Array:
        empty, nulls = np.ones(len(block), bool), pa.array(self.nulls if self.own[1:] else [""])
        for cells in sorted(block.select(self.own), key=is_numeric, reverse=True):  # The quickest.
            if not empty.any():
                break
            cells = cells if empty.all() else cells.filter(empty)
            blank = cells.is_null() if is_numeric(cells) else pc.is_in(tidied(cells), nulls)
            empty[empty.copy()] = flags(blank)
        return empty

    def _body(self, types: Types) -> Iterator[pa.Table]:
        """A block is held back until enough rows follow to show that it is not the foot."""
        held: pa.Table = None
        n_rows, least = 0, min(_FIRST_ROWS, self.batch_rows // 2)
        for block in self._blocks(types):
            goes_on = (~self._empty(block[: 4 * HEAD])).sum() > HEAD
            if held and goes_on and n_rows + len(held) >= least:
                yield self._checked(held, n_rows)
                held, n_rows = None, n_rows + len(held)
            if held and held.schema != block.schema:
                texts = pa.schema((name, pa.string()) for name in block.schema.names)
                held, block = held.cast(texts), block.cast(texts)
            held = pa.concat_tables([held, block]) if held else block
        if self.end is None:
            self.end = n_rows + self._end(held, n_rows) if held else 0
        if not self.end:
            raise MixpipeError(f"{self.path} has no rows.")
        yield self._checked(held[: self.end - n_rows], n_rows)

    def _end(self, block: pa.Table, n_before: int) -> int:
        """Where the data ends in the last block."""
        length = max(40, min(HEAD, 20_000 // len(self.own)))
        if not len(rows := np.flatnonzero(~self._empty(block))[-length:]):
            return 0

        def above(row: int) -> Iterator[pa.Table]:
            left = n_before + rows[row]
            for each in self._blocks({}):
                yield each.select(self.own)[: max(0, left)]
                left -= len(each)

        if foot := find_foot(block[rows[0] :].select(self.own).take(rows - rows[0]), rows, above):
            self.notes += [f"{counted(len(foot), 'row')} below the table left out: {listed(foot)}"]
        return (
            int(rows[-1 - len(foot)]) + 1 if foot or self.beside or self.odd_lines else len(block)
        )

    def _checked(self, block: pa.Table, n_before: int) -> pa.Table:
        if not n_before and (row := find_subtotal(block[:_FIRST_ROWS])) is not None:
            raise MixpipeError(f"Row {row + 1} of {self.path} holds subtotals. Remove them all.")
        return block
