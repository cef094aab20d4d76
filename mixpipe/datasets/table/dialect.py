"""How a text file is written: its encoding, separator and decimal mark."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.datasets.table.layout import HEAD, Lines
from mixpipe.datasets.table.options import Options

# Left to choose among all code pages, the detector takes a few accents for Urdu or Czech.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
SAMPLE_BYTES = 2**22
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


@dataclass
class Dialect:
    path: Path
    encoding: str
    separator: str = ","

    @classmethod
    def open(cls, path: Path, options: Options) -> Dialect:
        file = cls(path, options.encoding or _detect_encoding(path))
        file.separator = options.separator or file._detect_separator(options.skip or 0)
        return file

    def text(self) -> Iterator[str]:
        from pandas.io.common import get_handle

        with get_handle(self.path, "r", encoding=self.encoding, compression="infer") as file:
            yield file.handle.readline().removeprefix("\ufeff")
            yield from file.handle

    def size(self, enough: float) -> int:
        """In bytes once unpacked. Counting stops at `enough`."""
        from pandas.io.common import get_handle, infer_compression

        if not infer_compression(self.path, "infer"):
            return self.path.stat().st_size
        size = 0
        with get_handle(self.path, "rb", compression="infer", is_text=False) as file:
            while size <= enough and (content := file.handle.read(SAMPLE_BYTES)):
                size += len(content)
        return size

    def _detect_separator(self, skip: int) -> str:
        sample = "".join(islice(self.text(), skip, skip + HEAD // 4))[:30_000]
        # In a file that calls itself CSV or TSV, a space is part of a cell: New York.
        named = {".csv", ".tsv"} & {suffix.lower() for suffix in self.path.suffixes[-2:]}
        marks = [mark for mark in SEPARATORS if not (named and mark == " ")]
        if "\0" in sample:  # The parser would end a cell there.
            raise csv.Error("it holds a NULL byte")
        if set(marks) & set(sample) <= {","}:  # Nothing to choose, and the import is slow.
            return ","
        import clevercsv

        try:
            dialect = clevercsv.Detector().detect(sample, delimiters=marks)
        except clevercsv.Error as error:
            raise csv.Error(error) from None
        return (dialect and dialect.delimiter) or ","

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each line's cells, with its number in the file."""
        text, padding = self.text(), " \t".replace(self.separator, "")
        spaced = (line.replace("\t", " ").strip() for line in text)
        source = spaced if self.separator == " " else (line.lstrip(padding) for line in text)
        lines = csv.reader(source, delimiter=self.separator, skipinitialspace=True)
        return ((lines.line_num, cells) for cells in lines)

    def blank_rows(self, first_row: int) -> Array | None:
        """The blank lines between rows, which a spreadsheet shows as empty rows."""
        if not any(map(str.isspace, self.text())):  # Much quicker than going through `lines`.
            return None
        rows = islice(self.lines(), first_row, None)
        filled = np.trim_zeros(np.fromiter((bool(cells) for _, cells in rows), bool))
        double_spaced = not filled[1::2].any()
        return np.flatnonzero(~filled[:: 2 if double_spaced else 1])

    def is_regular(self, first_row: int, width: int) -> bool:
        """Whether every line surely has so many cells. Much quicker than going through `lines`."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        if self.separator not in ",;\t|" or self.encoding not in ("utf_8", "cp1252"):
            return False
        reading = arrow.ReadOptions(skip_rows=first_row, column_names=["cell"] * width)
        parsing = arrow.ParseOptions(delimiter=self.separator, newlines_in_values=True)
        nothing = arrow.ConvertOptions(include_columns=["none"], include_missing_columns=True)
        with (
            suppress(pa.ArrowInvalid),
            arrow.open_csv(self.path, reading, parsing, nothing) as file,
        ):
            return sum(map(len, file)) > 0
        return False

    def decimal(self, head: Lines) -> str:
        """A comma where some number can be read in no other way; 1,234 alone settles nothing."""
        for mark in {",": "", ";": ",."}.get(self.separator, ","):
            marked = [
                (line, index, cell.strip())
                for line, cells in enumerate(head, 1)
                for index, cell in enumerate(cells, 1)
                if re.fullmatch(rf"\s*[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?\s*", cell)
            ]
            if any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}.\d{3}", cell) for *_, cell in marked):
                return mark
            for line, index, cell in marked[:1]:
                raise MixpipeError(
                    f"{self.path}, line {line}, column {index}: {cell!r} may hold decimals or "
                    f"thousands. Set dataset.decimal={mark} or remove the thousands separators."
                )
        return "."


def _detect_encoding(path: Path) -> str:
    from charset_normalizer import from_bytes
    from pandas.io.common import get_handle

    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        # Whole lines, so that no character is cut; a line of UTF-16 may end with a zero byte.
        content = file.handle.read(SAMPLE_BYTES) + file.handle.readline(SAMPLE_BYTES)
        if len(content) % 2 and file.handle.read(1) == b"\0":
            content += b"\0"
    # The detector can take plain digits for UTF-16, which would have zero bytes in its line ends.
    for candidates in [ENCODINGS] if b"\0" in content else [["utf_8"], ["cp1252"]]:
        if match := from_bytes(content, cp_isolation=candidates, threshold=1.0).best():
            return match.encoding
    raise MixpipeError(
        f"Cannot read {path}: it is not UTF-8, UTF-16 or Western Windows text. "
        "Set dataset.encoding, say to cp1251 or shift_jis."
    )
