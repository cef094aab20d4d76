"""What a column of a text file holds: numbers, words or classes, and which cells are missing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", "?")
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
"""Among words these may be answers."""
UNKNOWN_CLASS = "(unknown)"

# Digits dressed as a spreadsheet shows them: 1,5 or $1 200 or (3.0) or 12%.
_SIGNS = "-+$€£¥('\\s\N{MINUS SIGN}\N{EN DASH}"
_DIGITS = "0-9.,' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_FORMATTED = f"[{_SIGNS}]*[.,]?[0-9][{_DIGITS}]*(?:[eE][-+]?[0-9]+)?[-%$€£¥)\\s]*"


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
        if self.cells.dtype.kind in "iuf":
            return self.numbers()
        codes, texts = self._distinct(among_numbers=True)
        if texts.dropna().str.lower().isin(["true", "false"]).all():
            return texts.str.lower().map({"true": 1, "false": 0}).to_numpy(float)[codes]
        numeric = ~np.isnan(parse_numbers(texts, self.decimal))
        numeric |= texts.str.fullmatch(_FORMATTED, na=False).to_numpy(bool)
        words = texts.notna().to_numpy() & ~numeric
        n_number_cells, n_word_cells = numeric[codes].sum(), words[codes].sum()
        if n_number_cells < n_word_cells and texts[numeric].nunique() <= texts[words].nunique():
            self._refuse_doubtful_words(codes, texts)
            return self.words()
        return self.numbers(f", or {self._as_text}")

    @property
    def _as_text(self) -> str:
        return f"set dataset.text=[{self.name}] to take the cells as categories, as written"

    def _refuse_doubtful_words(self, codes: Array, texts: pd.Series) -> None:
        """Numbers that share a unit, and one answer spelt in two ways, are seldom levels."""
        words = texts.dropna().drop_duplicates()
        units = words.str.extract(f"^{_FORMATTED}([^0-9]+)$")[0]
        alike = words.str.normalize("NFKC").str.casefold().str.rstrip(".")
        if len(words) > 2 and units.notna().all() and units.nunique() == 1:
            place, problem = words.index[0], "is a number with a unit. Remove the units"
        elif alike.duplicated().any():
            place = int(words.index[alike.duplicated()][0])
            twin = words[alike == alike[place]].iloc[0]
            problem = f"looks like {twin!r}. Spell them alike"
        else:
            return
        row = int(np.argmax(codes == place))
        raise self._error(row, f"{words[place]!r} {problem}, or {self._as_text}.")

    def words(self) -> pd.Series:
        codes, texts = self._distinct(among_numbers=False)
        return texts.take(codes).reset_index(drop=True)

    def numbers(self, other_way: str = "") -> Array:
        if self.cells.dtype.kind in "iuf":
            numbers = self.cells.to_numpy(float)
            wrong = np.isinf(numbers)
        else:
            codes, texts = self._distinct(among_numbers=True)
            numbers = parse_numbers(texts, self.decimal)[codes]
            wrong = texts.notna().to_numpy()[codes] & ~np.isfinite(numbers)
        for row in np.flatnonzero(wrong)[:1]:
            text = str(self.cells.iloc[row]).strip()[:60]
            advice = f"Mend it, list it in dataset.missing=[{text}] if it means missing"
            if "," in text and self.decimal == "." and text[-1].isdigit():
                advice = "Set dataset.decimal=, for decimal commas, remove thousands separators"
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
        texts = pd.Series([*found.astype(str).tolist(), ""]).str.strip()  # Code -1 is empty.
        usual = MISSING + (MISSING_AMONG_NUMBERS if among_numbers else ())
        spellings = usual if self.missing is None else self.missing
        return codes, texts.mask(texts.str.lower().isin(["", *map(str.lower, spellings)]))

    def _error(self, row: int, problem: str) -> MixpipeError:
        return MixpipeError(f"{self.path}, row {row + 1}, column {self.name!r}: {problem}")
