"""A user's own CSV or TSV file."""

import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.registry import register
from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd


@register("dataset", "table")
@dataclass
class Table:
    """The numeric columns of a CSV or TSV file; `label` names a column of known classes."""

    path: str
    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    label: str | None = None
    header: bool | None = None
    """Whether the first line holds names. By default it must, and numbers there are refused."""
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    encoding: str = "utf-8"

    def load(self) -> Data:
        names = self._names()
        fitted = self._fitted(names)
        frame = self._read(
            header=None if self.header is False else 0,
            names=range(len(names)),
            dtype={} if self.label is None else {names.index(self.label): str},
            # In a file of one column, a blank line is an empty cell and not a gap between rows.
            skip_blank_lines=len(names) > 1,
        )
        while len(frame) and (frame.iloc[-1] == "").all():
            frame = frame.iloc[:-1]
        if frame.empty:
            raise MixpipeError(f"{self.path} has no rows.")
        rows = np.column_stack([self._numbers(frame[names.index(name)], name) for name in fitted])
        labels = None if self.label is None else self._labels(frame[names.index(self.label)])
        return Data(rows, tuple(fitted), labels=labels)

    def _read(self, **options: Any) -> "pd.DataFrame":
        import pandas as pd

        path = Path(self.path).expanduser()
        if not path.is_file():
            raise MixpipeError(f"There is no file {path.absolute()} (dataset.path).")
        tabbed = {".tsv", ".tab"} & {suffix.lower() for suffix in path.suffixes[-2:]}
        try:
            # pandas only warns when it cuts short a row that is longer than the header.
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                return pd.read_csv(
                    path,
                    sep=self.separator or ("\t" if tabbed else ","),
                    encoding=self.encoding,
                    index_col=False,
                    na_filter=False,
                    low_memory=False,
                    **options,
                )
        except pd.errors.EmptyDataError:
            reason = "it is empty."
        except (UnicodeError, LookupError):
            reason = f"it is not {self.encoding} text. Set dataset.encoding, say to cp1252."
        except pd.errors.ParserWarning:
            reason = f"its rows have more cells than its first line. {LAYOUT}"
        except (ValueError, EOFError) as error:
            reason = f"{str(error).split('C error: ')[-1].strip().rstrip('.')}. {LAYOUT}"
        raise MixpipeError(f"Cannot read {self.path}: {reason}")

    def _names(self) -> list[str]:
        # Read apart from the rows, because pandas renames repeated and empty names.
        first_line = self._read(header=None, nrows=1, dtype=str).iloc[0]
        if self.header is False:
            return [f"x{index}" for index in range(len(first_line))]
        return [name.strip() for name in first_line]

    def _fitted(self, names: list[str]) -> list[str]:
        fitted = self.columns or [name for name in names if name != self.label]
        counts = Counter(names)
        for name in fitted if self.label is None else [*fitted, self.label]:
            if name not in counts:
                raise unknown("column", name, names)
            if not name:
                raise MixpipeError(
                    f"Column {names.index(name) + 1} of {self.path} has no name. "
                    "Name it, or leave it out with dataset.columns=[...]."
                )
        if not fitted:
            raise MixpipeError(f"{self.path} has no column to fit besides dataset.label.")
        if self.header is None and self.columns is None and np.isfinite(_parsed(fitted)).all():
            raise MixpipeError(
                f"The first line of {self.path} holds numbers. "
                "Set dataset.header=false if it is a row, or dataset.header=true if they are names."
            )
        for name, count in Counter([*fitted, self.label or ""]).items():
            if name and counts[name] > 1:
                raise MixpipeError(f"{self.path} has {counts[name]} columns named {name!r}.")
            if count > 1:
                raise MixpipeError(f"dataset.columns and dataset.label name {name!r} twice.")
        return fitted

    def _numbers(self, cells: "pd.Series", name: str) -> Array:
        numbers = _parsed(cells)
        for row in np.flatnonzero(~np.isfinite(numbers))[:1]:
            text = str(cells.iloc[row]).strip()
            problem = f"{text[:60]!r} is not a finite number" if text else "the cell is empty"
            advice = (
                "Mend the cell, or choose columns with dataset.columns=[...] and dataset.label."
            )
            if {",", ";", "\t", "|"} & set(name):
                advice = LAYOUT
            raise MixpipeError(f"{self.path}, row {row + 1}, column {name!r}: {problem}. {advice}")
        return numbers

    def _labels(self, cells: "pd.Series") -> Array:
        cells = cells.str.strip()
        for row in np.flatnonzero(cells == "")[:1]:
            raise MixpipeError(
                f"{self.path}, row {row + 1}, column {self.label!r}: the label is empty."
            )
        # Whole numbers sort as numbers in figures; "01" stays text, so that it differs from "1".
        whole = cells.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        return cells.to_numpy(dtype=np.int64 if whole else str)


LAYOUT = "The file needs names on its first line, decimal points, and a fitting dataset.separator."


def _parsed(cells: Any) -> Array:
    """Cells as floats, NaN where one is not a number."""
    import pandas as pd

    return np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=float)
