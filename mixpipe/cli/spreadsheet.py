"""Tables that will be opened in a spreadsheet, in which users' text must stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import replacing

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_SHEET_ROWS = 1_048_575
_HARMLESS = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|-+|\+")
# Not 007 or a long identifier, which would lose digits as numbers.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?")


class Text(str):
    """A cell that is known to be text, whatever it looks like."""


def inert(cell: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula. Negative numbers stay as they are."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not _HARMLESS.fullmatch(cell.strip()) else cell


def check_output(path: Path, n_rows: int = 0) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise MixpipeError(f"Cannot write {path}: its name must end in {', '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".xlsx" and n_rows > MAX_SHEET_ROWS:
        raise MixpipeError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write a .csv file.")


def write_table(
    path: Path,
    names: Sequence[str],
    columns: Sequence[Any],
    separator: str = ",",
    decimal: str = ".",
) -> None:
    """Columns are arrays or series. `decimal` is the mark that those of text already use."""
    lines = zip(*(_cells(column, decimal) for column in columns), strict=True)
    suffix = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        if suffix == ".xlsx":
            _write_workbook(file, names, lines, decimal)
            return
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else separator)
        writer.writerows([map(inert, names)])
        writer.writerows(map(inert, line) for line in lines)
        # Without a byte-order mark, Excel takes UTF-8 for the local code page.
        content = text.getvalue()
        file.write(content.encode("utf-8" if content.isascii() else "utf-8-sig"))


def _cells(column: Any, decimal: str) -> Iterable[Any]:
    cells = (cell if cell == cell else None for cell in column.tolist())
    if column.dtype.kind != "f":
        return cells
    return (c if c is None else repr(c).removesuffix(".0").replace(".", decimal) for c in cells)


def _write_workbook(
    file: BinaryIO, names: Sequence[str], lines: Iterable[Sequence[Any]], decimal: str
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def text(value: str) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        cell.data_type = "s"  # Never a formula.
        return cell

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if isinstance(value, Text):
            return text(value) if value else None
        number = value.replace(".", "?").replace(",", ".") if decimal == "," else value
        return float(number) if _PLAIN_NUMBER.fullmatch(number) else text(value)

    sheet.append([text(name) for name in names])
    for line in lines:
        sheet.append([typed(value) for value in line])
    book.save(file)
