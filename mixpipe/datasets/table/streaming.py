"""A file too large for memory: surveyed a chunk at a time, then copied as rows or left in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.numbering import numbered_as_in_file
from mixpipe.core.source import Source
from mixpipe.datasets.table.cells import GLANCE
from mixpipe.datasets.table.choosing import Choice
from mixpipe.datasets.table.chunked import Typed
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.encoding import Encoding
from mixpipe.datasets.table.grid import no_rows
from mixpipe.datasets.table.located import Located
from mixpipe.datasets.table.memory import chunk_bytes
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.scratch import Scratch, Spool
from mixpipe.datasets.table.stored import FileArray, Stored
from mixpipe.datasets.table.summary import Summariser

if TYPE_CHECKING:
    import pandas as pd

    from mixpipe.datasets.table.delimited import Delimited

Chunks = Callable[[Sequence[int]], Iterable["pd.DataFrame"]]
"""Goes through the rows of the columns at these indices."""

STREAMED = "streamed, as it exceeds dataset.max_memory"


def stream_text(file: Delimited, options: Options, allowed: int, as_written: set[int]) -> Data:
    spool, footer = Spool(options.scratch), file.footer()
    survey = None
    for parsed in file.chunks(as_written, chunk_bytes(allowed)):
        for cells in footer.trimmed(parsed):
            spool.add(cells)
            cells = cells.set_axis(spool.parts[-1][1])
            survey = survey or Survey(Choice(options, file.grid(cells)), spool.chunks, allowed)
            survey.add(cells)
    if survey is None:
        raise no_rows(file.path)
    footer.check(lambda index: (cells[index] for cells in spool.chunks([index])))
    choice, columns = survey.choice, survey.columns()
    # Where words outnumber what was parsed as numbers, the spelling of those matters: 01 is not 1.
    if (
        late := {
            index
            for index, column in columns.items()
            if survey.summarisers[index].respelt and column.may_hold_text
        }
        - as_written
    ):
        del spool, survey, columns
        return stream_text(file, options, allowed, as_written | late)
    choice.grid.notes += [*footer.notes, STREAMED]
    choice.grid.skipped = footer.skipped
    with numbered_as_in_file(footer.skipped):
        choice.settle(columns.__getitem__)
        return choice.data(_copied(choice, spool.chunks, options.scratch), footer.n_rows)


def stream_typed(file: Typed, options: Options, allowed: int) -> Data:
    choice, length = Choice(options, file.head(1)), _length(file, options, allowed)
    chunks = partial(file.chunks, slice(None), length=length)
    survey = Survey(choice, chunks, allowed)
    for cells in chunks(list(survey.summarisers)):
        survey.add(cells)
    choice.grid.notes.append(STREAMED)
    choice.settle(survey.columns().__getitem__)
    if file.plain and _as_they_stand(choice.encoding, file, options):
        return choice.data(Stored(file.plain), file.n_rows)
    return choice.data(_copied(choice, chunks, options.scratch), file.n_rows)


def locate(file: Typed, options: Options, allowed: int) -> Data:
    """Only the columns that the first rows leave undecided are read to their end."""
    choice = Choice(options, file.head(GLANCE))
    length = _length(file, options, allowed)
    chunks = partial(file.chunks, slice(None), length=length)
    sampled = {index: choice.spelling.column(choice.grid.cells, index) for index in choice.needed}
    undecided = [index for index in sampled if not choice.is_plain(sampled[index], index)]
    survey = Survey(choice, chunks, allowed, undecided)
    for cells in chunks(undecided) if undecided else ():
        survey.add(cells)
    choice.grid.notes.append("read by the workers; missing cells are not counted")
    choice.settle((sampled | survey.columns()).__getitem__)
    source = Located(file, choice.spelling, choice.encoding, length)
    return choice.data(source, file.n_rows, counted=False)


class Survey:
    """Summaries of the columns that matter."""

    def __init__(
        self, choice: Choice, again: Chunks, allowed: int, indices: list[int] | None = None
    ) -> None:
        self.choice, self.again, self.memory = choice, again, 2 * chunk_bytes(allowed)
        self.summarisers = {
            index: Summariser(index in choice.as_words)
            for index in (choice.needed if indices is None else indices)
        }

    def add(self, cells: pd.DataFrame) -> None:
        for index, summariser in self.summarisers.items():
            summariser.add(self.choice.spelling.column(cells, index))

    def columns(self) -> dict[int, Column]:
        like = partial(self.choice.spelling.column, self.choice.grid.cells)
        return {
            index: summariser.summary(like(index), partial(self._parts, index), self.memory)
            for index, summariser in self.summarisers.items()
        }

    def _parts(self, index: int) -> Iterator[Column]:
        return (self.choice.spelling.column(cells, index) for cells in self.again([index]))


def _length(file: Typed, options: Options, allowed: int) -> int:
    return max(1, int(chunk_bytes(allowed) / file.row_bytes(bool(options.missing))))


def _as_they_stand(encoding: Encoding, file: Typed, options: Options) -> bool:
    every = [(index, "numbers") for index in range(len(file.names))]
    return list(encoding.kinds.items()) == every and not options.missing


def _copied(choice: Choice, chunks: Chunks, folder: str | None) -> Source:
    encoding, n_rows = choice.encoding, 0
    files = [Scratch(folder) for _ in range(3)]
    for cells in chunks(encoding.indices):
        piece = encoding.piece(partial(choice.spelling.column, cells))
        n_rows += len(cells)
        for file, values in zip(files, piece, strict=True):
            if values is not None:
                file.append(np.ascontiguousarray(values))
    rows, weights, labels = (
        None if values is None else FileArray(file, values.dtype, (n_rows, *values.shape[1:]))
        for file, values in zip(files, piece, strict=True)
    )
    assert rows is not None
    return Stored(rows, weights, labels, encoding.classes)
