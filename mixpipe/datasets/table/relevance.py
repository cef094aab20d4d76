"""Columns that are not clustered on unless the user names them, and why."""

import re

import numpy as np

from mixpipe.core.scans import MAX_LEVELS
from mixpipe.datasets.table.cells import GLANCE
from mixpipe.datasets.table.column import Column

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id\d*|uuid|guid|zip|plz|zipcode|postcode|(zip|postal) code|phone( number)?)|id .*"
    r"|unnamed \d+|index level \d+|row ?(names?|number)"
)
_SERIAL_NAME = re.compile(r".*(id| no| nr| num|number|#) ?\d*")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp)|date of .*")
_TIME_NAME = re.compile(
    r"(.* )?(t|ts|\w*time|epoch|unix|utc|when|created|updated|modified)( .*)?|.* (at|on)"
)
_YEAR = 365.25 * 86_400
_MANY = 20
"""With fewer rows, values may all differ or count upwards by chance."""


def reason_to_leave_out(column: Column, weighted: bool) -> str | None:
    """In a `weighted` table each row may be another value, so distinct values mean nothing."""
    # customerID and customer_id are both the words "customer id".
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]+|_", " ", column.name).lower().strip()
    if column.is_empty:
        return "empty"
    # A name alone is not enough: `uses phone` is a flag, and `days to due date` a small number.
    varied = column.cells.head(GLANCE).nunique() > 2
    if column.holds_dates or (
        varied and _DATE_NAME.fullmatch(words) and not (column.as_numbers < 1000).any()
    ):
        return "dates or times"
    if varied and _holds_unix_times(column, bool(_TIME_NAME.fullmatch(words))):
        return "dates or times (counted from 1970)"
    if varied and _IDENTIFIER_NAME.fullmatch(words) and not column.holds_fractions:
        return "an identifier, by its name"
    if column.holds_words:
        column.refuse_units()
        distinct, filled = column.n_different_words, column.census.answers
        if distinct > MAX_LEVELS:
            return f"identifiers or free text (over {MAX_LEVELS:,} different values)"
        many = distinct > max(_MANY, filled / 2) or distinct == filled >= _MANY / 2
        remarks = distinct == filled >= 3 and column.n_rows >= 5 * _MANY
        if (many or remarks) and not weighted:
            return f"identifiers or free text ({distinct:,} different values)"
        return None if column.name or distinct < filled else "row names"
    numbers = column.as_numbers
    if column.holds_fractions or np.isnan(numbers).any():
        return None
    count = column.n_rows
    if not column.name and column.all_differ():
        return "row numbers"
    if weighted or count < _MANY:
        return None
    low, high = numbers.min(), numbers.max()
    if 19000101 <= low <= high <= 21001231 and are_days(numbers).all():
        return "dates or times"
    # Measurements so crowded would repeat about ten times.
    crowded = high - low < count**2 / 20
    serial = low >= 1e8 and len(f"{low:.0f}") == len(f"{high:.0f}")
    suspect = crowded or serial or _SERIAL_NAME.fullmatch(words)
    if suspect and high - low >= count - 1 and column.all_differ():
        counter = high - low == count - 1
        return "row numbers" if counter else "identifiers (whole numbers that all differ)"
    return None


def _holds_unix_times(column: Column, named: bool) -> bool:
    """Seconds, or thousandths and so on, that all fall in the years 2000 to 2040."""
    for numbers in (column.as_numbers[:GLANCE], column.as_numbers):
        low, high = np.fmin.reduce(numbers) / _YEAR, np.fmax.reduce(numbers) / _YEAR
        unit = next((1000**n for n in range(4) if 30 <= low / 1000**n <= high / 1000**n <= 70), 0)
        if not unit and low == low:
            return False
    # Without a telling name, a country's population year by year would look the same.
    crowded = column.n_rows >= 5 * _MANY and high - low < 10 * unit
    return bool(unit and (named or (crowded and not column.holds_fractions)))


def is_surely_kept(first_rows: Column, weighted: bool) -> bool:
    """Whether a column of numbers is kept whatever follows its first `GLANCE` rows or more."""
    if reason_to_leave_out(first_rows, weighted):
        return False
    return first_rows.holds_fractions or not first_rows.all_differ()


def are_days(numbers: np.ndarray) -> np.ndarray:
    """Which are written as 20240131."""
    months, days = np.divmod(numbers % 10_000, 100)
    return (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
