"""What a user may say about how a table is read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta

from mixpipe.core.shell import command_line
from mixpipe.datasets.table import memory

Code = str | int | float
USUAL = "*"
"""The key of `missing` whose spellings replace the usual ones."""


@dataclass
class Options:
    path: str
    """A file, or a folder of Parquet files."""
    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    exclude: list[str] | None = None
    label: str | None = None
    weight: str | None = None
    sheet: str | None = None
    """A workbook's sheet, or an array in an HDF5 or .npz file."""
    text: list[str] | None = None
    """Columns to read as categories, whatever they hold."""
    missing: list[Code | tuple[str, list[Code]]] | dict[str, Code | list[Code]] | None = None
    """What means missing besides an empty cell: [NA,-99] in place of the usual spellings, or
    {day:[9]} in addition to them, for one column."""
    header: bool | None = None
    """Whether the table's first line holds names."""
    skip: Annotated[int, Meta(ge=0)] | None = None
    """How many lines lie above the table."""
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    max_memory: str | float | None = None
    """A file that takes more to read is streamed: 500MB, 2GiB; by default half of what is free."""
    scratch: str | None = None
    """The folder for a streamed file's temporary copy; by default, the user's cache."""
    known: str | None = None
    """A column of classes that hold their rows in the fit; a missing cell is an unknown class."""
    included: tuple[str, ...] = field(default=(), init=False)

    @cached_property
    def allowance(self) -> int:
        """`max_memory` in bytes."""
        return memory.allowance(self.max_memory)

    def missing_by_column(self) -> dict[str, list[str]]:
        entries = self.missing.items() if isinstance(self.missing, dict) else self.missing
        found: dict[str, list[str]] = {USUAL: []} if self.missing == [] else {}
        for entry in entries or ():
            name, codes = entry if isinstance(entry, tuple | list) else (USUAL, entry)
            found.setdefault(name, []).extend(map(str, codes if type(codes) is list else [codes]))
        return found

    def as_missing(self, name: str, words: list[str]) -> str:
        """An option to paste after an error, which keeps what the user has already said."""
        codes = self.missing_by_column()
        codes[name] = [*codes.get(name, ()), *words]
        entries = (f"{_listed([column])}:[{_listed(own)}]" for column, own in codes.items())
        return command_line([f"dataset.missing={{{','.join(entries)}}}"])

    def as_levels(self, name: str) -> str:
        return command_line([f"dataset.text=[{_listed([*(self.text or ()), name])}]"])


def _listed(texts: Iterable[str]) -> str:
    marks = {
        text: "'" if '"' in text else '"' * bool(re.search(r"[][(){},:']", text)) for text in texts
    }
    return ",".join(mark + text + mark for text, mark in marks.items())
