"""What a user may say about how a table is read."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta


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
    missing: list[str] | None = None
    """What means missing besides an empty cell, in place of the usual spellings."""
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
