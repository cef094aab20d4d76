"""Tables that will be opened in a spreadsheet, in which users' text must stay text."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import copyfileobj
from typing import Any, BinaryIO

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import replacing
from mixpipe.store.delimited import bare_lines, to_arrow, write_blocks

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_SHEET_ROWS = 1_048_575
_HARMLESS = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|-+|\+"
# Not 007 or a long identifier, which would lose digits as numbers.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?")

Block = Sequence[Any]
"""Columns of one length: NumPy arrays of numbers, Arrow arrays of text, or for a workbook,
lists of cells in their own types."""


def inert(cell: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula. Negative numbers stay as they are."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not re.fullmatch(_HARMLESS, cell.strip()) else cell


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def check_output(path: Path, n_rows: int = 0) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise MixpipeError(f"Cannot write {path}: its name must end in {', '.join(SUFFIXES)}.")
    if is_workbook(path) and n_rows > MAX_SHEET_ROWS:
        raise MixpipeError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write a .csv file.")


def write_table(
    path: Path,
    names: Sequence[str],
    blocks: Iterable[Block],
    separator: str = ",",
    decimal: str = ".",
) -> None:
    """`decimal` is the mark that the columns of text already use."""
    path.parent.mkdir(parents=True, exist_ok=True)
    speller = _Speller("\t" if path.suffix.lower() == ".tsv" else separator, decimal)
    with replacing(path) as file:
        if is_workbook(path):
            _write_workbook(file, names, blocks, decimal)
            return
        file.write(speller.line(names))
        write_blocks(file, speller.lines, blocks)
    if not speller.ascii:  # Without a byte-order mark, Excel takes UTF-8 for the local code page.
        with replacing(path) as file, path.open("rb") as unmarked:
            file.write(BOM_UTF8)
            copyfileobj(unmarked, file)


class _Speller:
    def __init__(self, separator: str, decimal: str) -> None:
        self.separator, self.decimal, self.ascii = separator, decimal, True
        self.structural = f'["\r\n{separator}]'

    def line(self, cells: Sequence[str]) -> bytes:
        return self._noted(f"{self.separator.join(map(self._cell, cells))}\n".encode())

    def lines(self, block: Block) -> Any:
        if self.decimal == "." and all(isinstance(cells, np.ndarray) for cells in block):
            return bare_lines(block, self.separator)
        import pyarrow as pa
        from pyarrow import compute

        *columns, last = map(self._texts, block)
        how = compute.JoinOptions("replace")
        ended = compute.binary_join_element_wise(last, "", "\n", options=how)
        lines = compute.binary_join_element_wise(*columns, ended, self.separator, options=how)
        whole = compute.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
        return self._noted(whole[0].as_buffer().to_pybytes())

    def _noted(self, content: bytes) -> bytes:
        if not content.isascii():
            self.ascii = False
        return content

    def _cell(self, text: str) -> str:
        text = inert(text)
        return '"' + text.replace('"', '""') + '"' if re.search(self.structural, text) else text

    def _texts(self, cells: Any) -> Any:
        import pyarrow as pa
        from pyarrow import compute

        if isinstance(cells, np.ndarray):
            texts = to_arrow(cells).cast(pa.string())
            return compute.replace_substring(texts, ".", ",") if self.decimal == "," else texts
        # Only cells that are neither bare numbers nor plain words are looked at one by one.
        plain = rf"^(-?\d+([.{self.decimal}]\d+)?|[\pL\d][^{self.structural[1:]}*)$"
        odd = compute.invert(compute.match_substring_regex(cells, plain)).fill_null(False)
        if not odd.true_count:
            return cells
        spelt = pa.array(map(self._cell, cells.filter(odd).to_pylist()), pa.string())
        return compute.replace_with_mask(cells, odd, spelt)


def _write_workbook(
    file: BinaryIO, names: Sequence[str], blocks: Iterable[Block], decimal: str
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def text(value: str) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        cell.data_type = "s"  # Never a formula.
        return cell if value else None

    def guessed(value: str) -> Any:
        number = value.replace(".", "?").replace(",", ".") if decimal == "," else value
        return float(number) if _PLAIN_NUMBER.fullmatch(number) else text(value)

    def typed(cells: Any) -> list[Any]:
        if isinstance(cells, list):
            return [text(cell) if isinstance(cell, str) else cell for cell in cells]
        if isinstance(cells, np.ndarray):
            return to_arrow(cells).to_pylist()
        return [cell and guessed(cell) for cell in cells.to_pylist()]

    blocks = list(blocks)  # A sheet is small, and a fault in the rows must come before it is begun.
    sheet.append([text(name) for name in names])
    for block in blocks:
        for line in zip(*map(typed, block), strict=True):
            sheet.append(line)
    book.save(file)
