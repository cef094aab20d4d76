"""Columns that are not fitted unless the user names them, and why."""

import re

import numpy as np

from mixpipe.core.scans import MAX_LEVELS
from mixpipe.core.types import Array
from mixpipe.datasets.table.contents import Contents

_IDENTIFIER = re.compile(
    r"(.* )?(id\d*|uuid|guid|zip|plz|zipcode|postcode|(zip|postal) code|phone number)|id .*"
    r"|(case|subj(ect)?|cust(omer)?|user|patient|resp(ondent)?|person|record|order|hh)id"
    r"|unnamed \d+|index level \d+|row ?(names?|number)"
)
_SERIAL = re.compile(r".*(id|#)|(.* )?(no|nr|num|number)")
_DATE = re.compile(r"(?!.* to date)(.* )?(date|datetime|timestamp)|date of .*")
_TIME = re.compile(
    r"(.* )?(t|ts|(start|end|unix)?time|epoch|unix|utc|when|created|updated|modified)( .*)?|.* at"
)
_YEAR = 365.25 * 86_400
_MANY = 20
"""With fewer rows, values may all differ or count upwards by chance."""


def reason_to_leave_out(
    name: str, is_first: bool, contents: Contents, weighted: bool
) -> str | None:
    """In a `weighted` table each row may be another value, so distinct values mean nothing."""
    # customerID and customer_id are both the words "customer id".
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]+|_", " ", name).lower().strip()
    kind, numbers, survey = contents.kind, contents.numbers[contents.is_number], contents.survey
    n_different, n_answers = len(numbers) + contents.is_word.sum(), contents.n_answers
    if survey.is_nested:
        return "lists or records"
    if (not n_answers and survey.room > 0) or not (n_answers or survey.counts is None):
        return "empty"
    is_whole = not (np.floor(numbers) < numbers).any()
    if kind == "dates" or (kind == "numbers" and n_different > 2 and _are_times(words, numbers)):
        return "dates or times"
    # A name alone is not enough: `uses phone` is a flag.
    if (
        n_different > 2
        and is_whole
        and not contents.declared.labels
        and _IDENTIFIER.fullmatch(words)
    ):
        return "identifiers, by name"
    if not name and is_whole:
        return "row names"
    if kind == "levels" and not contents.declared.labels:
        many = n_different > max(_MANY, n_answers / 2) or n_different == n_answers >= _MANY / 2
        remarks = n_different == n_answers >= 3 and survey.n_rows >= 5 * _MANY
        is_free = survey.counts is None or n_different > MAX_LEVELS
        return (
            "identifiers or free text" if is_free or ((many or remarks) and not weighted) else None
        )
    if weighted or not is_whole or len(numbers) < max(_MANY, n_answers) or contents.spelling.unit:
        return None
    # Measurements so crowded would repeat about ten times. Ranks do not, but come in any order.
    is_crowded, ascends = np.ptp(numbers) < n_answers**2 / 20, (np.diff(numbers) > 0).all()
    if ascends and is_crowded and (numbers[0] <= 1 or is_first):
        return "row numbers"
    is_serial = _SERIAL.fullmatch(words) and (is_crowded or (ascends and not words.endswith("id")))
    return "identifiers (whole numbers that all differ)" if is_serial else None


def _are_times(name: str, numbers: Array) -> bool:
    """Days written as 20240131; or, if the name agrees, a spreadsheet's days or Unix times."""
    if not len(numbers) or not np.isfinite(numbers).all():
        return False
    low, high, (months, days) = numbers.min(), numbers.max(), np.divmod(numbers % 10_000, 100)
    are_days = (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31) & (days % 1 == 0)
    is_unix = any(30 <= low / _YEAR / 1000**n <= high / _YEAR / 1000**n <= 70 for n in range(4))
    return bool(
        (19000101 <= low <= high <= 21001231 and are_days.all())
        or (low >= 1000 and _DATE.fullmatch(name))
        or (is_unix and _TIME.fullmatch(name))
    )
