"""A delimited text file as a grid of cells, or a message that says why it is not one."""

from __future__ import annotations

import csv
import lzma
import re
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.footers import trimmed
from mixpipe.datasets.grid import Grid, Verbatim
from mixpipe.datasets.layout import HEAD, LAYOUT, Lines, find_layout, refuse_thousands

if TYPE_CHECKING:
    import pandas as pd

    from mixpipe.datasets.table import Table

# Left to choose among all code pages, the detector takes a few accents for Urdu or Czech.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
SAMPLE_BYTES = 2**22
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def read_delimited(path: Path, options: Table, verbatim: Verbatim) -> Grid:
    import clevercsv
    import pandas as pd

    try:
        return Delimited.open(path, options).grid(options, verbatim)
    except MixpipeError:
        raise
    except (UnicodeError, LookupError):
        reason = (
            f"it is not all {options.encoding or 'UTF-8'}. Set dataset.encoding, say to cp1252."
        )
    except pd.errors.ParserWarning:
        reason = f"its rows have more cells than its first line. {LAYOUT}"
    except (EOFError, BadGzipFile, BadZipFile, zlib.error, lzma.LZMAError):
        reason = "it is damaged or cut short."
    except (ValueError, csv.Error, clevercsv.Error) as error:
        reason = f"{str(error).split('C error: ')[-1].strip().rstrip('.')}. {LAYOUT}"
    raise MixpipeError(f"Cannot read {path}: {reason}")


@dataclass
class Delimited:
    path: Path
    encoding: str
    separator: str = ","

    @classmethod
    def open(cls, path: Path, options: Table) -> Delimited:
        file = cls(path, options.encoding or _detect_encoding(path))
        file.separator = options.separator or file._detect_separator(options.skip or 0)
        return file

    def grid(self, options: Table, verbatim: Verbatim) -> Grid:
        head = [cells for _, cells in islice(self._lines(), HEAD + (options.skip or 0))]
        decimal = options.decimal or self._decimal(head)
        layout = find_layout(self.path, head, options.header, options.skip, decimal)
        names = layout.names
        if not options.decimal and decimal == ".":
            refuse_thousands(self.path, head)
        # With the wrong separator, whole lines would pass for the levels of one column.
        if len(names) == 1 and not options.separator and re.search("[,;\t|]", names[0]):
            raise MixpipeError(f"The first line of {self.path} is one cell. {LAYOUT}")
        text = [place for place, name in enumerate(names) if verbatim(name)]
        cells = self._rows(layout.first_row, len(names), text, decimal)
        if len(names) > 1 and cells[len(names) - 1].hasnans:
            self._refuse_short_lines(layout.first_row, len(names) - (not names[-1]))
        self._refuse_swallowed_rows(cells)
        notes = [f"separated by {SEPARATORS.get(self.separator, repr(self.separator))}"]
        notes = notes * (len(names) > 1) + ["decimal commas"] * (decimal == ",")
        notes += [self.encoding.replace("_", "-")] * (self.encoding != "utf_8") + layout.notes
        cells = trimmed(self.path, cells, decimal, notes)
        return Grid(self.path, names, cells, notes, self.separator, decimal)

    def _text(self) -> Iterator[str]:
        from pandas.io.common import get_handle

        with get_handle(self.path, "r", encoding=self.encoding, compression="infer") as file:
            yield file.handle.readline().removeprefix("\ufeff")
            yield from file.handle

    def _detect_separator(self, skip: int) -> str:
        from clevercsv import Detector

        sample = "".join(islice(self._text(), skip, skip + HEAD // 4))[:30_000]
        # In a file that calls itself CSV or TSV, a space is part of a cell: New York.
        named = {".csv", ".tsv"} & {suffix.lower() for suffix in self.path.suffixes[-2:]}
        marks = [mark for mark in SEPARATORS if not (named and mark == " ")]
        dialect = Detector().detect(sample, delimiters=marks)
        return (dialect and dialect.delimiter) or ","

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each line's cells, with its number in the file."""
        text = self._text()
        spaced = (line.replace("\t", " ").strip() for line in text)
        source = spaced if self.separator == " " else text
        lines = csv.reader(source, delimiter=self.separator, skipinitialspace=True)
        return ((lines.line_num, cells) for cells in lines)

    def _decimal(self, head: Lines) -> str:
        """A comma where some number can be read in no other way; 1,234 alone settles nothing."""
        for mark in {",": "", ";": ",."}.get(self.separator, ","):
            marked = [
                (line, place, cell.strip())
                for line, cells in enumerate(head, 1)
                for place, cell in enumerate(cells, 1)
                if re.fullmatch(rf"\s*[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?\s*", cell)
            ]
            if any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}.\d{3}", cell) for *_, cell in marked):
                return mark
            for line, place, cell in marked[:1]:
                raise MixpipeError(
                    f"{self.path}, line {line}, column {place}: {cell!r} may hold decimals or "
                    f"thousands. Set dataset.decimal={mark} or remove the thousands separators."
                )
        return "."

    def _rows(self, first_row: int, width: int, text: list[int], decimal: str) -> pd.DataFrame:
        import pandas as pd

        # Padding would hide a quote; looking for it costs a fifth of the time.
        head = "".join(islice(self._text(), first_row, first_row + HEAD))
        padded = re.search(r'[ "]', head) is not None

        def read(low_memory: bool) -> pd.DataFrame:
            return pd.read_csv(
                self.path,
                sep=r"\s+" if self.separator == " " else self.separator,
                encoding=self.encoding.replace("utf_8", "utf-8"),  # Spelt so, it is not recoded.
                decimal=decimal,
                skiprows=first_row,
                header=None,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(text, str),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=padded,
                skip_blank_lines=width > 1,
                low_memory=low_memory,
            )

        # pandas only warns when it cuts short a row that is longer than the header.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.simplefilter("error", pd.errors.DtypeWarning)
            try:
                return read(low_memory=True)
            except pd.errors.DtypeWarning:  # A late word: the column's cells must all stay text.
                return read(low_memory=False)

    def _refuse_swallowed_rows(self, cells: pd.DataFrame) -> None:
        """Two stray quotes make one cell of all the lines between them."""
        width = cells.shape[1]
        for place, (_, column) in enumerate(cells.items()):
            if column.dtype.kind in "iufb":
                continue
            texts = column.astype(str)
            for row in texts.index[texts.str.contains("\n", regex=False, na=False)]:
                text = texts[row]
                if all(
                    line.count(self.separator) >= width - 1
                    for line in text.splitlines()[1:] or [""]
                ):
                    raise MixpipeError(
                        f"{self.path}, row {row + 1}, column {place + 1}: a quote "
                        "opens a cell that takes in the rows below. Remove the stray quotes."
                    )

    def _refuse_short_lines(self, first_row: int, width: int) -> None:
        """pandas pads them, so a footnote or a cut-off line would pass for missing cells."""
        for number, cells in islice(self._lines(), first_row, None):
            if len(cells) < width and "".join(cells).strip():
                raise MixpipeError(
                    f"Line {number} of {self.path} has only {len(cells)} of {width} "
                    "cells. Remove it, or give each missing cell its separator."
                )


def _detect_encoding(path: Path) -> str:
    from charset_normalizer import from_bytes
    from pandas.io.common import get_handle

    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        # Whole lines, so that no character is cut; a line of UTF-16 may end with a zero byte.
        content = file.handle.read(SAMPLE_BYTES) + file.handle.readline()
        if len(content) % 2 and file.handle.read(1) == b"\0":
            content += b"\0"
    match = from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    if match is None:
        raise MixpipeError(
            f"Cannot read {path}: it is not UTF-8, UTF-16 or Western Windows text. "
            "Set dataset.encoding, say to cp1251 or shift_jis."
        )
    return match.encoding
