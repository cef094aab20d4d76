"""What a column holds: numbers, dates, words or classes, and which cells are missing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import UNKNOWN_CLASS
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", "?")
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
"""Among words these may be answers."""
_GLANCE = 1000
"""So many cells settle most questions about a long column."""

# Digits dressed as a spreadsheet shows them: 1,5 or $1 200 or (3.0) or 12%.
_SIGNS = "-+$€£¥('\\s\N{MINUS SIGN}\N{EN DASH}"
_DIGITS = "0-9.,' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_FORMATTED = f"[{_SIGNS}]*[.,]?[0-9][{_DIGITS}]*(?:[eE][-+]?[0-9]+)?[-%$€£¥)\\s]*"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|(?:19|20)\d\d-[01]\d"
    r"|[01]?\d/(?:19|20)\d\d|\d\d?\.? [^\W\d]{3,9}\.? (?:19|20)\d\d"
    rf"|(?:\d\d?\.?[- ])?{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{2,4}}|\d\d?[- ]{_MONTH}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d)?"
_DATE = rf"(?:(?:[a-z]+,? )?(?:{_DAY})(?:,?[ T]{_TIME})?|{_TIME})"


def parse_numbers(texts: pd.Series, decimal: str = ".") -> Array:
    """Floats, with NaN where the text is not a number."""
    import pandas as pd

    if decimal == ",":  # Swapped, so that the point of 1.234 is refused and not misread.
        texts = texts.str.translate(str.maketrans(",.", ".,"))
    return np.array(pd.to_numeric(texts, errors="coerce"), dtype=float)


@dataclass
class Column:
    """The cells as pandas read them: numbers, or text in which only empty cells are NaN."""

    path: str
    name: str
    cells: pd.Series
    missing: list[str] | None
    decimal: str

    def values(self) -> Array | pd.Series:
        """Numbers, unless the column is plainly one of words."""
        if self.holds_words:
            self.refuse_units()
            self._refuse_twins()
            return self.words()
        return self.quantities(f", or {self._as_text}")

    def quantities(self, other_way: str = "") -> Array:
        """Numbers, with true and false as 1 and 0, and dates as days."""
        if self.holds_dates:
            return self._days()
        if self._holds_truths:
            codes, texts = self._among_numbers
            return texts.str.lower().map({"true": 1, "false": 0}).to_numpy(float)[codes]
        return self.numbers(other_way)

    @property
    def _is_numeric(self) -> bool:
        return self.cells.dtype.kind in "iuf" and not self.missing

    @cached_property
    def _among_numbers(self) -> tuple[Array, pd.Series]:
        return self._distinct(among_numbers=True)

    @cached_property
    def as_numbers(self) -> Array:
        """NaN wherever a cell is not a number."""
        if self._is_numeric:
            return self.cells.to_numpy(float)
        codes, texts = self._among_numbers
        return parse_numbers(texts, self.decimal)[codes]

    @property
    def is_empty(self) -> bool:
        cells = self.cells if self._is_numeric else self._among_numbers[1]
        return all(part.isna().all() for part in (cells.head(_GLANCE), cells))

    @cached_property
    def holds_fractions(self) -> bool:
        parts = self.as_numbers[:_GLANCE], self.as_numbers
        return any((np.floor(part) < part).any() for part in parts)

    @cached_property
    def holds_dates(self) -> bool:
        if self._is_numeric:
            return False
        texts = self._among_numbers[1].dropna().head(_GLANCE)
        return bool(texts.str.fullmatch(_DATE, case=False).sum() > len(texts) / 2)

    @cached_property
    def _holds_truths(self) -> bool:
        return not self._is_numeric and bool(
            self._among_numbers[1].dropna().str.lower().isin(["true", "false"]).all()
        )

    @cached_property
    def holds_words(self) -> bool:
        if self._is_numeric or self._holds_truths or self.holds_dates:
            return False
        codes, texts = self._among_numbers
        numeric = ~np.isnan(parse_numbers(texts, self.decimal))
        if numeric.sum() == texts.count():
            return False
        numeric |= texts.str.fullmatch(_FORMATTED, na=False).to_numpy(bool)
        words = texts.notna().to_numpy() & ~numeric
        fewer_cells = numeric[codes].sum() < words[codes].sum()
        return bool(fewer_cells and texts[numeric].nunique() <= texts[words].nunique())

    def _days(self) -> Array:
        import pandas as pd

        codes, texts = self._among_numbers
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        for row in np.flatnonzero((dates.isna() & texts.notna()).to_numpy()[codes])[:1]:
            problem = f"{texts[codes[row]]!r} is not a date written as 2024-01-31"
            raise self._error(row, f"{problem}. Write it so, or {self._as_text}.")
        days = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        return days.to_numpy(float)[codes]

    def refuse_units(self) -> None:
        """Measurements such as 3 mm are seldom levels, and must not pass for free text."""
        codes, texts = self._among_numbers
        words = texts.dropna().drop_duplicates().head(_GLANCE)
        units = words.str.extract(f"^{_FORMATTED}([^0-9]+)$")[0]
        if len(words) > 2 and units.notna().all() and units.nunique() == 1:
            problem = f"{words.iloc[0]!r} is a number with a unit. Remove the units"
            row = int(np.argmax(codes == words.index[0]))
            raise self._error(row, f"{problem}, or {self._as_text}.")

    @property
    def _as_text(self) -> str:
        return f"set dataset.text=[{self.name}] to take the cells as categories, as written"

    def _refuse_twins(self) -> None:
        """One answer spelt in two ways is seldom two levels."""
        codes, texts = self._among_numbers
        words = texts.dropna().drop_duplicates()
        alike = words.str.normalize("NFKC").str.casefold().str.rstrip(".")
        for place in words.index[alike.duplicated()][:1]:
            twin = words[alike == alike[place]].iloc[0]
            problem = f"{words[place]!r} looks like {twin!r}. Spell them alike"
            raise self._error(int(np.argmax(codes == place)), f"{problem}, or {self._as_text}.")

    def words(self) -> pd.Series:
        codes, texts = self._distinct(among_numbers=False)
        return texts.take(codes).reset_index(drop=True)

    def numbers(self, other_way: str = "") -> Array:
        numbers = self.as_numbers
        if self._is_numeric:
            wrong = np.isinf(numbers)
        else:
            codes, texts = self._among_numbers
            wrong = texts.notna().to_numpy()[codes] & ~np.isfinite(numbers)
        for row in np.flatnonzero(wrong)[:1]:
            text = str(self.cells.iloc[row]).strip()[:60]
            advice = f"Mend it, list it in dataset.missing=[{text}] if it means missing"
            if "," in text and self.decimal == "." and text[-1].isdigit():
                advice = "Set dataset.decimal=, for decimal commas, remove thousands separators"
            elif "." in text and self.decimal == ",":
                advice = "With decimal commas (dataset.decimal), remove thousands separators"
            raise self._error(row, f"{text!r} is not a finite number. {advice}{other_way}.")
        return numbers

    def weights(self) -> Array:
        weights = self.numbers()
        for row in np.flatnonzero(~(weights >= 0))[:1]:
            found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
            raise self._error(row, f"the weight is {found}, but must be a number from 0.")
        if not weights.any():
            raise MixpipeError(f"{self.path}, column {self.name!r}: every weight is 0.")
        return weights

    def labels(self) -> Array:
        labels = self.words()
        if labels.isna().all():
            raise MixpipeError(f"{self.path}, column {self.name!r}: every label is missing.")
        labels = labels.fillna(UNKNOWN_CLASS)
        # Whole numbers sort as numbers in figures; "01" stays text, so that it differs from "1".
        whole = labels.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        return labels.to_numpy(dtype=np.int64 if whole else str)

    def _distinct(self, among_numbers: bool) -> tuple[Array, pd.Series]:
        """Each cell's place among the distinct texts, which are stripped, and NaN if missing."""
        import pandas as pd

        codes, found = pd.factorize(self.cells)
        written = found.astype(str)
        if found.dtype.kind == "f":  # A file of floats holds -99 and the class 2 as -99.0 and 2.0.
            written = written.str.removesuffix(".0")
        texts = pd.Series([*written.tolist(), ""]).str.strip()  # Code -1 is empty.
        usual = MISSING + (MISSING_AMONG_NUMBERS if among_numbers else ())
        spellings = usual if self.missing is None else self.missing
        absent = texts.str.lower().isin(["", *map(str.lower, spellings)])
        if self.missing and among_numbers:  # -99 also stands for -99.0.
            marks = parse_numbers(pd.Series(self.missing, dtype=str))
            absent |= np.isin(parse_numbers(texts, self.decimal), marks)
        return codes, texts.mask(absent)

    def _error(self, row: int, problem: str) -> MixpipeError:
        return MixpipeError(f"{self.path}, row {row + 1}, column {self.name!r}: {problem}")
