"""A file as the data of a fit."""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from mixpipe.core.data import ColumnNote, Data
from mixpipe.core.errors import MixpipeError, counted
from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array
from mixpipe.datasets.table.arrays import Arrays
from mixpipe.datasets.table.choosing import choose
from mixpipe.datasets.table.columnar import Feather, Parquet
from mixpipe.datasets.table.delimited import Delimited
from mixpipe.datasets.table.file import Batch, Declared, File
from mixpipe.datasets.table.labelled import Labelled
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.reader import Reader
from mixpipe.datasets.table.reading import describe
from mixpipe.datasets.table.records import Records
from mixpipe.datasets.table.rows import Conversion, Located
from mixpipe.datasets.table.stored import FileArray, Stored, copied
from mixpipe.datasets.table.workbook import Workbook

_FORMATS: dict[str, type[File]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], Workbook),
    **dict.fromkeys([".npy", ".npz", ".h5", ".hdf5", ".hdf"], Arrays),
    **dict.fromkeys([".parquet", ".pq"], Parquet),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], Feather),
    **dict.fromkeys([".sav", ".zsav", ".dta", ".sas7bdat", ".xpt"], Labelled),
}


def open_file(options: Options) -> File:
    path = Path(options.path).expanduser()
    if not (path.is_file() or path.is_dir()):
        raise MixpipeError(f"There is no file {path.absolute()} (dataset.path).")
    is_json = {".json", ".jsonl", ".ndjson"} & {*map(str.lower, path.suffixes[-2:])}
    form = _FORMATS.get(path.suffix.lower(), Records if is_json else Delimited)
    if options.sheet and form not in (Workbook, Arrays):
        raise MixpipeError(f"{path} has no sheets; leave out dataset.sheet.")
    return (Parquet if path.is_dir() else form)(path, options)


def load(options: Options, for_workers: bool) -> Data:
    file, room = open_file(options), options.allowance / 4
    n_rows = file.n_rows if for_workers and file.portable else None
    choice = choose(reader := Reader(file, options, 0 if n_rows else room))
    conversion, tally = choice.conversion, _Tally(np.zeros(len(choice.conversion.columns), int))
    rows: Piece | Source
    if n_rows:
        rows, tally.n_rows = Located(file, n_rows, conversion), n_rows
        file.notes.append("read by the workers; missing cells are not counted")
    else:
        parts = (tally.add(each, conversion) for each in reader.batches(conversion.indices))
        rows = _gathered(
            parts, conversion, room, options.scratch, _plain(file, conversion, options)
        )
        pa.default_memory_pool().release_unused()  # Else it keeps what the cells took.
        if conversion.weight and not tally.weight:
            raise MixpipeError(f"{file.path}, column {options.weight!r}: every weight is 0.")
        tally.skipped += [np.arange(tally.end, file.end or 0)]
        n_empty = sum(map(len, tally.skipped))
        file.notes += ["decimal commas"] * (reader.decimal == ",")
        file.notes += [f"{counted(n_empty, 'empty row')}, not fitted"] * bool(n_empty)
        file.notes += ["streamed, as it exceeds dataset.max_memory"] * isinstance(rows, Source)
    if conversion.n_unlabelled:
        logging.getLogger("mixpipe").warning(
            f"Warning: {options.label!r} is missing in {conversion.n_unlabelled:,} of "
            f"{tally.n_rows:,} rows. They are fitted, and left out of the metrics."
        )
    notes = {}
    for column in conversion.fitted:
        declared, spelling = file.declared.get(column.index, Declared()), column.spelling
        unit = spelling.unit.strip() if column.kind == "numbers" else ""
        missing = spelling.codes if declared.labels else declared.missing
        notes[column.name] = ColumnNote(declared.title, unit, missing, spelling.decimal.strip("."))
    cells, weights, codes = rows if isinstance(rows, Piece) else Piece(rows)
    return Data(
        cells,
        tuple(column.name for column in conversion.columns[: conversion.width]),
        None if codes is None or conversion.classes is None else conversion.classes[codes],
        weights,
        levels={each.name: each.levels for each in conversion.fitted if each.kind == "levels"},
        reading=describe(file, choice, tally.n_rows, tally.n_missing.tolist()),
        column_notes={name: note for name, note in notes.items() if any(note)},
        skipped=np.concatenate(tally.skipped) if any(map(len, tally.skipped)) else None,
        known=conversion.known.classes if conversion.known else None,
    )


@dataclass
class _Tally:
    n_missing: Array
    n_rows: int = 0
    end: int = 0
    weight: float = 0
    skipped: list[Array] = field(default_factory=list)

    def add(self, batch: Batch, conversion: Conversion) -> list[Array]:
        values, start, self.end = conversion.values(batch), self.end, int(batch.rows[-1]) + 1
        if self.end - start > len(batch.rows):
            self.skipped.append(np.setdiff1d(np.arange(start, self.end), batch.rows, True))
        self.n_rows += len(batch.rows)
        self.n_missing += [np.count_nonzero(each != each) for each in values]
        self.weight += values[conversion.width].sum() if conversion.weight else 0
        return values


def _plain(file: File, conversion: Conversion, options: Options) -> FileArray | None:
    every = [(index, "numbers") for index in range(len(file.names))]
    is_whole = [(column.index, column.kind) for column in conversion.columns] == every
    is_bare = len(conversion.fitted) == len(every) and not options.missing
    return file.plain if is_whole and is_bare else None


def _gathered(
    parts: Iterator[list[Array]],
    conversion: Conversion,
    room: float,
    scratch: str | None,
    plain: FileArray | None,
) -> Piece | Source:
    """In memory if there is `room`; otherwise a copy on disk, unless they lie there `plain`."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + 8 * len(part) * len(part[0])) > room:
            every = chain((kept.pop(0) for _ in range(len(kept))), parts)
            if plain:
                deque(every, 0)  # Their cells are still checked.
                return Stored(plain)
            return copied((conversion.piece([each]) for each in every), scratch, conversion.classes)
    return conversion.piece(kept)
