"""How people write missing cells, numbers and dates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", "?")
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
"""Among words these may be answers."""
NEIGHBOURS = {
    "NA": {"EU", "EMEA", "APAC", "APJ", "ANZ", "LATAM", "MENA", "OC", "BW", "ZA", "ZM", "ZW"},
    "Na": {"K", "Ca", "Cl", "Mg"},
}
"""Beside one of these, the spelling may be North America, Namibia or sodium."""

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


def plain_numbers(texts: pd.Series, absent: Sequence[str], decimal: str) -> Array | None:
    """Floats, if each text is a bare number or one of the `absent`: many times quicker to find."""
    import pyarrow as pa
    from pyarrow import compute

    spellings = pa.array([case for text in ("", *absent) for case in (text, text.upper())])
    try:
        for part in (texts.head(20), texts):  # A cast is slow to fail on many cells.
            cells = pa.array(part, pa.large_string())
            cells = compute.if_else(compute.is_in(cells, spellings), None, cells)
            if decimal == ",":
                cells = compute.replace_substring(cells, ".", "?")
                cells = compute.replace_substring(cells, ",", ".")
            numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    return numbers if np.count_nonzero(np.isnan(numbers)) == cells.null_count else None


def parse_numbers(texts: pd.Series, decimal: str = ".") -> Array:
    """Floats, with NaN where the text is not a number."""
    import pandas as pd

    if decimal == ",":  # Swapped, so that the point of 1.234 is refused and not misread.
        texts = texts.str.translate(str.maketrans(",.", ".,"))
    return np.array(pd.to_numeric(texts, errors="coerce"), dtype=float)
