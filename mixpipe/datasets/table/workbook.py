"""The sheet of a workbook that holds the table."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.table.file import Declared, Types, choose_part, readable
from mixpipe.datasets.table.layout import HEAD, is_number
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.sheet import Sheet

_MOST_EMPTY = 2**22
"""Every cell up to a sheet's last one takes memory, filled or not."""


class Workbook(Sheet):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        has_merges = path.suffix.lower() != ".ods"
        with readable(path, "a workbook"):
            _check_size(path, options.allowance)
            with CalamineWorkbook.from_path(path) as book:
                title = options.sheet and choose_part(
                    path, "sheet", book.sheet_names, options.sheet
                )
                sheet = book.get_sheet_by_name(
                    title or _find_table(path, book), load_merged_cells=has_merges
                )
        lines: Any = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
            for line in lines[top + 1 : bottom + 1]:
                line[left : left + 1] = lines[top][left : left + 1]
        margin, self.notes = sheet.start[1] if sheet.start else 0, [f"sheet {sheet.name!r}"]
        head = lines[: HEAD + (options.skip or 0)]
        texts = [[_text(cell) or "" for cell in line[margin:]] for line in head]
        first_row = self._lay_out(texts, options)
        self.originals = [*zip(*lines[first_row:], strict=True)][margin:]
        """Each column's cells in their own types, which Arrow cannot mix."""
        columns = [_column(cells) for cells in self.originals]
        for index, cells in enumerate(self.originals):
            if columns[index].type == pa.string() and any(
                type(c) is float and c % 1 for c in cells
            ):
                self.declared[index] = Declared(decimal=".")
        self.table = pa.table(columns, [*map(str, range(len(columns)))])

    def _blocks(self, types: Types) -> Iterator[pa.Table]:
        return iter([self.table] if self.table else [])


def _column(cells: Sequence[Any]) -> pa.Array:
    if {*map(type, cells)} <= {float, int, type(None)}:
        return pa.array(cells, pa.float64())
    return pa.array([_text(cell) for cell in cells], pa.string())


def _text(cell: Any) -> str | None:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else (cell is not None and str(cell)) or None


def _find_table(path: Path, book: CalamineWorkbook) -> str:
    """A table has a column of numbers or of repeated words, which a cover or a codebook lacks."""
    sheets = (each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)
    shown = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    heights, tables = {}, []
    for title in shown if shown[1:] else ():
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        heights[title] = sheet.height
        for column in zip(*sheet.to_python(nrows=HEAD), strict=True):
            cells = [*islice(filter(None, map(str, column)), 1, None)]
            if (
                cells[1:]
                and max(sum(map(is_number, cells)), len(cells) - len({*cells})) > len(cells) / 2
            ):
                tables.append(title)
                break
    if tables[1:]:
        raise MixpipeError(
            f"{path} has tables on the sheets {listed(tables, 20)}. Name one with dataset.sheet."
        )
    return tables[0] if tables else max(shown, key=lambda title: heights.get(title, 0))


def _check_size(path: Path, allowed: int) -> None:
    """A cell's forty or so bytes of XML become several objects."""
    members = ZipFile(path).infolist() if is_zipfile(path) else []
    needed = 6 * max((each.file_size for each in members), default=2 * path.stat().st_size)
    if needed > allowed:
        raise MixpipeError(
            f"{path} needs about {needed / 1e6:,.1f} MB, and a workbook cannot be streamed. "
            "Raise dataset.max_memory, or save the sheet as CSV."
        )
    for member in (each for each in members if "worksheets/sheet" in each.filename):
        with ZipFile(path) as archive:
            xml = archive.read(member)
        claimed = re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml[:4096])
        if not claimed or _area(claimed) > _MOST_EMPTY:  # The claim counts merely formatted cells.
            cells = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', xml)
            if cells and _area(cells) > _MOST_EMPTY + 4 * len(cells):
                far = b"".join(max(cells, key=lambda cell: _area([cell]))).decode()
                raise MixpipeError(
                    f"{path} has a stray cell at {far}, far from the table. Delete it."
                )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
    width = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    return width * max(int(row) for _, row in cells)
