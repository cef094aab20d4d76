"""How people write missing cells, numbers and dates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", "?")
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
"""Among words these may be answers."""

# Digits dressed as a spreadsheet shows them: 1,5 or $1 200 or (3.0) or 12%.
_SIGNS = "-+$€£¥('\\s\N{MINUS SIGN}\N{EN DASH}"
_DIGITS = "0-9.,' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
FORMATTED = f"[{_SIGNS}]*[.,]?[0-9][{_DIGITS}]*(?:[eE][-+]?[0-9]+)?[-%$€£¥)\\s]*"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|(?:19|20)\d\d-[01]\d"
    r"|[01]?\d/(?:19|20)\d\d|\d\d?\.? [^\W\d]{3,9}\.? (?:19|20)\d\d"
    rf"|(?:\d\d?\.?[- ])?{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{2,4}}|\d\d?[- ]{_MONTH}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d)?"
DATE = rf"(?:(?:[a-z]+,? )?(?:{_DAY})(?:,?[ T]{_TIME})?|{_TIME})"


def parse_numbers(texts: pd.Series, decimal: str = ".") -> Array:
    """Floats, with NaN where the text is not a number."""
    import pandas as pd

    if decimal == ",":  # Swapped, so that the point of 1.234 is refused and not misread.
        texts = texts.str.translate(str.maketrans(",.", ".,"))
    return np.array(pd.to_numeric(texts, errors="coerce"), dtype=float)
