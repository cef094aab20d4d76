"""Tables that may be opened in a spreadsheet, in which users' text must stay text."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from io import StringIO
from itertools import chain
from math import isfinite
from pathlib import Path
from shutil import copyfileobj
from typing import Any, BinaryIO

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import replacing
from mixpipe.store.delimited import csv_lines, to_arrow, write_blocks
from mixpipe.store.text import inert

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
MAX_SHEET_ROWS, _LONGEST_CELL = 1_048_575, 32_767

Block = Sequence[Any]
"""Columns of one length: NumPy arrays of numbers, Arrow arrays, or for a workbook, lists."""


def check_output(path: Path, n_rows: int = 0) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise MixpipeError(f"Cannot write {path}: its name must end in {', '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".xlsx" and n_rows > MAX_SHEET_ROWS:
        raise MixpipeError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write a .csv file.")


def write_table(
    path: Path,
    names: Sequence[str],
    blocks: Iterable[Block],
    separator: str = ",",
    decimal: str = ".",
) -> int:
    """Returns the number of rows. `decimal` is the mark that the columns of text already use."""
    path.parent.mkdir(parents=True, exist_ok=True)
    form, lengths, is_ascii = path.suffix.lower(), [], "".join(names).isascii()
    separator = "\t" if form == ".tsv" else separator

    def columns() -> Iterator[Block]:
        for block in blocks:
            lengths.append(len(block[0]))
            yield [to_arrow(cells) if isinstance(cells, np.ndarray) else cells for cells in block]

    def lines(block: Block) -> bytes:
        nonlocal is_ascii
        spelt = [_spelt(cells, decimal) for cells in block]
        content = csv_lines(spelt, separator).to_pybytes()
        if not content.isascii():
            is_ascii = False
        return content

    with replacing(path) as file:
        if form in (".xlsx", ".parquet"):
            (_write_workbook if form == ".xlsx" else _write_parquet)(file, names, columns())
        else:
            header = StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(map(inert, names))
            file.write(header.getvalue().encode())
            write_blocks(file, lines, columns())
    if not is_ascii:  # Without a byte-order mark, Excel takes UTF-8 for the local code page.
        with replacing(path) as file, path.open("rb") as unmarked:
            file.write(BOM_UTF8)
            copyfileobj(unmarked, file)
    return sum(lengths)


def _spelt(cells: Any, decimal: str) -> Any:
    import pyarrow as pa

    if decimal == "." and cells.type in (pa.float64(), pa.int64()):
        return cells  # Before the imports, which take longer than drawing a few rows.
    from pyarrow import compute as pc

    from mixpipe.datasets.table.spellings import as_text, is_numeric

    if is_numeric(cells):
        return pc.replace_substring(as_text(cells), ".", decimal)
    texts = as_text(cells)
    with suppress(pa.ArrowInvalid):  # Plain numbers are harmless, and this is the quick test.
        texts[:20].cast(pa.float64()), texts.cast(pa.float64())
        return texts
    risky = pc.match_substring_regex(texts, r"^\s*[-=+@]").fill_null(False)
    guarded = pa.array(map(inert, texts.filter(risky).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, risky, guarded) if len(guarded) else texts


def _write_parquet(file: BinaryIO, names: Sequence[str], blocks: Iterator[Block]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    first = pa.table(next(blocks), names)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], (pa.table(block, names) for block in blocks)):
            writer.write(table)


def _write_workbook(file: BinaryIO, names: Sequence[str], blocks: Iterable[Block]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    # A sheet is small, and a fault in the rows must come before it is begun.
    lines = [
        [*map(_storable, line)]
        for block in [[[name] for name in names], *blocks]
        for line in zip(*map(_listed, block), strict=True)
    ]
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def text(value: str) -> Any:
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # Never a formula.
        return cell if value else None

    for line in lines:
        sheet.append([text(cell) if isinstance(cell, str) else cell for cell in line])
    book.save(file)


def _listed(cells: Any) -> list[Any]:
    from mixpipe.datasets.table.spellings import as_text

    if isinstance(cells, list):
        return cells
    is_plain = not (cells.type.num_fields or "binary" in str(cells.type))
    return (cells if is_plain else as_text(cells)).to_pylist()


def _storable(cell: Any) -> Any:
    """As text, if a sheet's own type would change it."""
    if isinstance(cell, float):
        return cell if isfinite(cell) else str(cell) * (cell == cell)
    if cell is None or (isinstance(cell, int) and abs(cell) < 1e15):
        return cell
    is_moment = isinstance(cell, date | time | timedelta) and not getattr(cell, "tzinfo", None)
    is_fine = getattr(cell, "microsecond", 0) % 1000 or getattr(cell, "nanosecond", 0)
    if is_moment and getattr(cell, "year", 1900) >= 1900 and not is_fine:
        return cell
    text = str(getattr(cell, "value", cell) if not isinstance(cell, date) else cell)
    if len(text) > _LONGEST_CELL or re.search(r"[\0-\b\v\f\x0e-\x1f]", text):
        raise MixpipeError(f"A sheet cannot hold the cell {text[:40]!r}. Write a .csv file.")
    return text
