"""A spreadsheet's sheet as a grid of cells."""

from __future__ import annotations

from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.table.footers import Footer
from mixpipe.datasets.table.grid import Grid, choose_part
from mixpipe.datasets.table.layout import HEAD, find_layout, refuse_thousands
from mixpipe.datasets.table.options import Options


def read_workbook(path: Path, options: Options) -> Grid:
    import pandas as pd
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            wanted = (
                [choose_part(path, "sheet", titles, options.sheet)] if options.sheet else titles
            )
            sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in wanted)
            sheet = next((sheet for sheet in sheets if sheet.height), None)
            if sheet is None:
                raise MixpipeError(f"Cannot read {path}: it is empty.")
            values = [
                [cell.value if isinstance(cell, CellError) else cell for cell in line]
                for line in sheet.to_python(skip_empty_area=False, preserve_errors=True)
            ]
    except CalamineError as error:
        raise MixpipeError(f"Cannot read {path} as a workbook: {error}") from None
    decimal, margin = options.decimal or ".", sheet.start[1] if sheet.start else 0
    # As text, cells meet the same rules as those of the sheet's CSV export.
    lines = [[_text(value, decimal) for value in line[margin:]] for line in values]
    head = lines[: HEAD + (options.skip or 0)]
    layout = find_layout(path, head, options.header, options.skip, decimal)
    if not options.decimal:
        refuse_thousands(
            path,
            [[cell if isinstance(cell, str) else "" for cell in line] for line in values[:HEAD]],
        )
    notes = [f"sheet {sheet.name!r}", *layout.notes]
    if not options.sheet and (others := [title for title in titles if title != sheet.name]):
        notes[0] += f" (dataset.sheet also takes {listed(others)})"
    cells = pd.DataFrame(lines[layout.first_row :], columns=range(len(layout.names)))
    footer = Footer(path, decimal)
    cells, notes = footer.whole(cells.mask(cells == "")), notes + footer.notes
    originals = pd.DataFrame(values[layout.first_row :], dtype=object).iloc[cells.index, margin:]
    return Grid(
        path,
        layout.names,
        cells,
        notes,
        decimal=decimal,
        originals=originals,
        skipped=footer.skipped,
    )


def workbook_bytes(path: Path) -> int:
    """Roughly what reading it takes: a cell's forty or so bytes of XML become several objects."""
    try:
        with ZipFile(path) as archive:
            return 6 * max((member.file_size for member in archive.infolist()), default=0)
    except BadZipFile:
        return 12 * path.stat().st_size


def _text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return str(value)
