"""A delimited text file as a grid of cells, or a message that says why it is not one."""

import csv
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mixpipe.core.errors import MixpipeError

if TYPE_CHECKING:
    import pandas as pd

LAYOUT = "The file needs names on its first line, decimal points, and a fitting dataset.separator."


@dataclass
class Delimited:
    path: Path
    separator: str
    encoding: str

    @classmethod
    def open(cls, name: str, separator: str | None, encoding: str) -> "Delimited":
        path = Path(name).expanduser()
        if not path.is_file():
            raise MixpipeError(f"There is no file {path.absolute()} (dataset.path).")
        tabbed = {".tsv", ".tab"} & {suffix.lower() for suffix in path.suffixes[-2:]}
        return cls(path, separator or ("\t" if tabbed else ","), encoding)

    def first_line(self) -> list[str]:
        # Read apart from the rows, because pandas renames repeated and empty names.
        cells = self._read(header=None, nrows=1, dtype=str, na_filter=False).iloc[0]
        return [cell.strip() for cell in cells]

    def rows(self, width: int, **options: Any) -> "pd.DataFrame":
        """Columns by position, with NaN for empty cells and for nothing else."""
        frame = self._read(
            names=range(width),
            keep_default_na=False,
            na_values=[""],
            # In a file of one column, a blank line is an empty cell and not a gap between rows.
            skip_blank_lines=width > 1,
            **options,
        )
        while len(frame) and frame.iloc[-1].isna().all():
            frame = frame.iloc[:-1]
        if frame.empty:
            raise MixpipeError(f"{self.path} has no rows.")
        if width > 1 and frame[width - 1].isna().any():
            self._refuse_short_lines(width)
        self._refuse_totals(frame)
        return frame

    def _refuse_totals(self, frame: "pd.DataFrame") -> None:
        """A spreadsheet's last line, whose word would pass for a level."""
        words = {str(cell).strip(" :").lower() for cell in frame.iloc[-1]}
        if words & {"total", "totals", "grand total", "sum"}:
            numbers = frame.select_dtypes("number")
            sums, last = numbers.iloc[:-1].sum(), numbers.iloc[-1]
            if ((last - sums).abs() < 1e-3 * sums.abs()).any():
                raise MixpipeError(f"Row {len(frame)} of {self.path} holds totals. Remove it.")

    def _refuse_short_lines(self, width: int) -> None:
        """pandas pads them, so a footnote or a cut-off line would pass for missing cells."""
        from pandas.io.common import get_handle

        with get_handle(self.path, "r", encoding=self.encoding, compression="infer") as file:
            lines = csv.reader(file.handle, delimiter=self.separator)
            for cells in lines:
                if len(cells) < width and "".join(cells).strip("\ufeff \t"):
                    raise MixpipeError(
                        f"Line {lines.line_num} of {self.path} has only {len(cells)} of {width} "
                        "cells. Remove it, or give each missing cell its separator."
                    )

    def _read(self, **options: Any) -> "pd.DataFrame":
        import pandas as pd

        try:
            # pandas only warns when it cuts short a row that is longer than the header.
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                return pd.read_csv(
                    self.path,
                    sep=self.separator,
                    encoding=self.encoding,
                    index_col=False,
                    skipinitialspace=self.separator != " ",  # Or padding would hide a quote.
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
