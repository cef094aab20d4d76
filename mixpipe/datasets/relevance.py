"""Columns that are not clustered on unless the user names them, and why."""

import re

import numpy as np

from mixpipe.datasets.cells import Column
from mixpipe.families.categorical import MAX_LEVELS

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|guid|zip|zipcode|postcode|(zip|postal) code|phone( number)?)|id .*"
    r"|unnamed \d+|index level \d+|row ?(names?|number)"
)
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp)|date of .*")
_MANY = 20
"""With fewer rows, values may all differ or count upwards by chance."""


def reason_to_leave_out(column: Column, weighted: bool) -> str | None:
    """In a `weighted` table each row may be another value, so distinct values mean nothing."""
    # customerID and customer_id are both the words "customer id".
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column.name).lower().strip()
    if column.is_empty:
        return "empty"
    if column.holds_dates or _DATE_NAME.fullmatch(words):
        return "dates or times"
    if _IDENTIFIER_NAME.fullmatch(words) and not column.holds_fractions:
        return "an identifier, by its name"
    if column.holds_words:
        column.refuse_units()
        texts = column.words().dropna()
        distinct = texts.nunique()
        many = distinct > max(_MANY, len(texts) / 2) or distinct == len(texts) >= _MANY / 2
        if distinct > MAX_LEVELS or (many and not weighted):
            return f"identifiers or free text ({distinct:,} different values)"
        return None if column.name or distinct < len(texts) else "row names"
    numbers = column.as_numbers
    if column.holds_fractions or np.isnan(numbers).any():
        return None
    if not column.name and len(np.unique(numbers)) == len(numbers):
        return "row numbers"
    if weighted or len(numbers) < _MANY:
        return None
    low, high = numbers.min(), numbers.max()
    counter = high - low == len(numbers) - 1
    serial = low >= 1e8 and len(f"{low:.0f}") == len(f"{high:.0f}")
    if (counter or serial) and len(np.unique(numbers)) == len(numbers):
        return "row numbers" if counter else "identifiers (long whole numbers that all differ)"
    return None
