"""Text whose cells are parted by a separator."""

import bz2
import csv
import gzip
import lzma
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader, StringIO
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pyarrow as pa
import webencodings
from chardetng_py import EncodingDetector
from pyarrow import compute as pc
from pyarrow import csv as arrow

from mixpipe.core.errors import MixpipeError, counted, listed
from mixpipe.datasets.table.file import Types, readable
from mixpipe.datasets.table.layout import HEAD, is_number
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.sheet import Sheet
from mixpipe.datasets.table.spellings import DATE, is_numeric

SAMPLE_BYTES, LONGEST_LINE = 2**22, 2**24
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def unpacked(path: Path) -> Any:
    opener: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}
    return opener.get(path.suffix.lower(), open)(path, "rb")


def _only_member(path: Path, mode: str) -> Any:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
        if len(names) != 1:
            raise MixpipeError(f"{path} holds {listed(names) or 'nothing'}. Unpack the table.")
        return archive.open(names[0])


class Delimited(Sheet):
    def __init__(self, path: Path, options: Options) -> None:
        from clevercsv import Detector  # Slow to import, and other formats do without it.

        super().__init__(path, options)
        self.encoding, skip = options.encoding or _detect_encoding(path), options.skip or 0
        with self._opened() as file:
            text = self._read(file, SAMPLE_BYTES // 4).decode()
            head = [*islice(StringIO(text.removeprefix("\ufeff"), newline=""), HEAD + skip)]
            # In a file that calls itself CSV or TSV, a space is part of a cell: New York.
            marks = [*SEPARATORS][: 4 if {".csv", ".tsv"} & {*map(str.lower, path.suffixes)} else 5]
            sample = "".join(head[skip : skip + HEAD // 4])[:30_000]
            dialect = None if options.separator else Detector().detect(sample, delimiters=marks)
            self.separator = options.separator or (dialect and dialect.delimiter) or ","
            lines = [*self._split(head)]
        self.notes = [
            self.encoding,
            f"separated by {SEPARATORS.get(self.separator, self.separator)}",
        ]
        first_row = self._lay_out([cells for _, cells in lines], options)
        below = [bool(cells) for _, cells in lines[first_row:]]
        first_row += below.index(True) if any(below) else 0
        self.n_above = lines[first_row - 1][0] if first_row else 0
        self.offset = len("".join(head[: self.n_above]).encode()) + 3 * text.startswith("\ufeff")
        body = "".join(head[self.n_above :])
        # Arrow knows neither padding before a quote nor runs of spaces.
        padding = (
            r"(?m)  |\t|^ | \r?$" if self.separator == " " else rf'(?m)(^|[{self.separator}]) +"'
        )
        self.is_padded = re.search(padding, body) is not None
        endings = re.findall(r"[\r\n]+(?=[^\r\n])", "".join(head[max(0, self.n_above - 2) :]))
        self.ending = min(endings if endings[1:] else ["\n"], key=len).encode()
        """Some files have a blank line after each line."""

    @contextmanager
    def _opened(self) -> Iterator[BufferedReader]:
        """As UTF-8, which Arrow reads."""
        with readable(self.path, "text"), unpacked(self.path) as file:
            try:
                stream = pa.PythonFile(file, "r")
                recoded = pa.transcoding_input_stream(stream, self.encoding, "utf-8")
                yield file if recoded is stream else BufferedReader(recoded)
            except UnicodeError:
                raise MixpipeError(
                    f"{self.path} is not all {self.encoding}. Name its encoding, as in "
                    "dataset.encoding=cp1252 for Western Windows."
                ) from None

    def _read(self, file: BufferedReader, size: int) -> bytearray:
        """Whole lines, with any blank ones that follow, and more while a quote seems open."""
        content = bytearray(size)
        del content[file.readinto(content) :]
        is_open = b'"' in content and content.count(b'"') % 2
        while line := file.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise MixpipeError(f"{self.path} has a line of over {LONGEST_LINE:,} bytes.")
            content += line
            is_open ^= line.count(b'"') % 2
            if not (is_open or file.peek(1)[:1].isspace()) or len(content) > size + 2**20:
                break
        if b"\0" in content:
            raise MixpipeError(
                f"{self.path} holds zero bytes, so it is not a table of {self.encoding} text. "
                "If it is UTF-16, set dataset.encoding=utf-16-le."
            )
        return content

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells, with the number of its last line."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return ((rows.line_num, cells) for cells in rows)

    def _blocks(self, types: Types) -> Iterator[pa.Table]:
        names, line, size = [*map(str, range(len(self.names)))], self.n_above, 2**18
        odd: list[tuple[int, list[str]]] = []
        with self._opened() as file:
            file.read(self.offset)
            # The first blocks are short, as they are parsed before their types are known.
            while content := self._read(file, size := min(2 * size, self.batch_bytes)):
                if self.ending not in (b"\n", b"\r\n"):
                    content = content.replace(self.ending, b"\n")
                if not file.peek(1):  # Blank lines at the end are no rows.
                    content = content.rstrip(b"\r\n \x1a") + b"\n"
                block = None
                if not (self.is_padded or odd):
                    block = self._regular(content, names, types)
                    if types and not block:
                        block = self._regular(content, names, types := {})
                block = block or self._ragged(content.decode(), names, line, odd)
                n_lines = content.count(b"\n") if b'"' in content else 0
                if n_lines > len(block):
                    self._refuse_swallowed_rows(block)
                line += max(n_lines, len(block))
                yield block
        if odd and not self.odd_lines:
            self.odd_lines = [self.separator.join(cells)[:30] for _, cells in odd]
            found = f"{counted(len(odd), 'line')} below the table left out"
            self.notes.append(f"{found}: {listed(self.odd_lines)}")

    def _regular(self, content: bytearray, names: list[str], types: Types) -> pa.Table | None:
        reading = arrow.ReadOptions(column_names=names, block_size=2**19 + 2000 * len(names))
        parsing = arrow.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
        )
        converting = arrow.ConvertOptions(
            column_types={name: types.get(index, pa.string()) for index, name in enumerate(names)},
            null_values=self.nulls if types else [""],
            strings_can_be_null=not types,
        )
        with suppress(pa.ArrowInvalid):
            return arrow.read_csv(pa.py_buffer(content), reading, parsing, converting)
        return None

    def _ragged(self, text: str, names: list[str], first: int, odd: list[Any]) -> pa.Table:
        """Lines of another length are gathered in `odd`, and may only be notes at the end."""
        rows, width = [], len(names)
        for line, cells in self._split(StringIO(text, newline="")):
            if not "".join(cells).strip():
                rows += [[""] * width] * (not odd)
                continue
            if len(cells) >= width and not "".join(cells[width:]).strip():
                if not odd:
                    rows.append(cells[:width])
                    continue
            else:
                odd.append((first + line, cells))
                is_prose = " " in cells[0].strip() or not any(map(is_number, map(str.strip, cells)))
                if is_prose and len(odd) < HEAD and not DATE.match(cells[0]):
                    continue
            raise MixpipeError(
                f"Line {odd[0][0]} of {self.path} has {counted(len(odd[0][1]), 'cell')}, not "
                f"{width}. Mend or remove it. If the file is not separated by "
                f"{self.separator!r}, set dataset.separator."
            )
        columns = zip(*rows, strict=True) if rows else [()] * width
        return pa.table(
            [pa.array([c or None for c in cells], pa.string()) for cells in columns], names
        )

    def _refuse_swallowed_rows(self, block: pa.Table) -> None:
        """Two stray quotes make one cell of all the lines between them."""
        marks = re.compile(f"{re.escape(self.separator)}(?! )")  # In prose, a space follows.
        for name, cells in zip(self.names, block, strict=True):
            texts = cells[: 0 if is_numeric(cells) else None].cast(pa.string())
            for text in texts.filter(pc.match_substring(texts, "\n")).to_pylist():
                first, *lines = text.splitlines()
                if all(len(marks.findall(each)) >= len(self.names) - 1 for each in lines or [""]):
                    raise MixpipeError(
                        f"{self.path}, column {name!r}: the quote before {first[:40]!r} opens a "
                        "cell that takes in the rows below. Remove the stray quotes."
                    )


def _detect_encoding(path: Path) -> str:
    """As a browser does: the detector's guess, unless a byte-order mark says otherwise."""
    with readable(path, "text"), unpacked(path) as file:
        sample, detector = file.read(SAMPLE_BYTES), EncodingDetector()
    detector.feed(sample, last=False)
    guess = detector.guess(tld=None, allow_utf8=True)
    return webencodings.decode(sample[:4], guess)[1].codec_info.name
