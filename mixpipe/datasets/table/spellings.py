"""How people write numbers, dates and missing cells."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
from pandas import to_numeric
from pyarrow import compute as pc

from mixpipe.core.types import Array

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "#null!", "<na>", "nan", "null", "\\n", "?")
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
"""Among words these may be answers."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|(?:19|20)\d\d-[01]\d"
    r"|[01]?\d/(?:19|20)\d\d|\d\d?\.? [^\W\d]{3,9}\.? (?:19|20)\d\d"
    rf"|(?:\d\d?\.?[- ])?{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{2,4}}|\d\d?[- ]{_MONTH}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d)?"
DATE = re.compile(rf"(?:[a-z]+,? )?(?:{_DAY})(?:,?[ T]{_TIME})?|{_TIME}", re.IGNORECASE)

_SIGN = "[-+\N{MINUS SIGN}\N{EN DASH}]?"
_GAPS = "' \N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|KRW|SGD|HKD|RUB"
_CURRENCY = rf"[A-Z]{{0,2}}\$|{_CODES}|kr\.?|Rs\.?|[€£¥₹₩₽₺₪฿Ł]"  # Ł is £, wrongly decoded.
DRESSED = re.compile(
    rf"\(?{_SIGN}\s?({_CURRENCY})?\s?\(?{_SIGN}\s?([.,]?\d(?:[\d.,{_GAPS}]*\d)?\.?)"
    rf"(?:[eE]{_SIGN}\d+)?\)?(\s?(?:{_CURRENCY}|[%‰]|°?[^\W\d_](?:[^\W\d_]|[/.]){{0,11}}[23]?|°))?\)?"
)
"""What may be a number: a currency, its digits, and a unit."""
_DIGITS = {
    mark: rf"(?:[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|\d\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    rf"|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    for mark, other in (".,", ",.")
}


_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


def as_text(cells: pa.Array) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        return as_text(cells.combine_chunks())
    if pa.types.is_nested(cells.type):
        texts = (
            each if each is None else msgspec.json.encode(each, enc_hook=str)
            for each in cells.to_pylist()
        )
        return pa.array(texts, pa.string())
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary_decode())
    if pa.types.is_binary(cells.type) or pa.types.is_fixed_size_binary(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.string())
        return pa.array([each and each.hex() for each in cells.to_pylist()], pa.string())
    return cells.cast(pa.string())


def tidied(cells: pa.Array) -> pa.Array:
    """Text without padding, and without the mark that stops a spreadsheet from running it."""
    texts = pc.utf8_trim_whitespace(as_text(cells)).fill_null("")
    if pc.starts_with(texts, "'").true_count:
        return pc.replace_substring_regex(texts, r"^'\s*([-+=@])", r"\1")
    return texts


def is_numeric(cells: pa.Array) -> bool:
    return any(test(cells.type) for test in _NUMERIC)


def flags(found: pa.Array) -> Array:
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def floats(numbers: pa.Array) -> Array:
    return numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


class Spelling(NamedTuple):
    """That of one column."""

    usual: Sequence[str] | None = None
    """What the user has put in place of the usual spellings of a missing cell."""
    codes: Sequence[str] = ()
    """What means missing in this column besides."""
    decimal: str = ""
    """Empty while nothing shows which mark it is."""
    unit: str = ""
    doubtful: tuple[str, ...] = ()
    """Cells such as 1,234, whose mark may be for decimals or for thousands."""

    def learnt(self, cells: pa.Array) -> Self:
        """With the decimal mark and the unit that these cells show."""
        if (
            is_numeric(cells)
            or not pc.match_substring_regex(texts := tidied(cells), r"[^-\d]").true_count
        ):
            return self
        first = texts[:200].filter(~self.absent(texts[:200]))
        marked = [texts.filter(pc.match_substring(texts, mark))[:100] for mark in ".,"]
        matches = [DRESSED.fullmatch(text) for text in pa.concat_arrays([first, *marked]).tolist()]
        units = Counter(each[1] or each[3] for each in matches[: len(first)] if each)
        n_bare = units.pop(None, 0)
        unit, count = [*units.most_common(1), ("", 0)][0]
        # Amounts may go without their currency, but 5k beside 800 is not 5.
        count += units[unit[:-1] if unit.endswith("s") else unit + "s"] + (
            n_bare if is_currency(unit) else 0
        )
        fits = {
            mark: {each[2] for each in matches if each and re.fullmatch(digits, each[2])}
            for mark, digits in _DIGITS.items()
        }
        lead = len(fits["."]) - len(fits[","])
        return self._replace(
            decimal="." if lead > 0 else "," if lead else "",
            unit=unit if count > len(first) / 2 else "",
            doubtful=tuple(sorted(each for each in fits["."] & fits[","] if {*each} & {*".,"})),
        )

    def absent(self, texts: pa.Array, among_numbers: bool = True) -> Array:
        usual = MISSING + MISSING_AMONG_NUMBERS * among_numbers
        spellings = ["", *(usual if self.usual is None else self.usual), *self.codes]
        return flags(
            pc.is_in(pc.utf8_lower(texts), pa.array([*map(str.lower, spellings)], pa.string()))
        )

    def numbers(self, cells: pa.Array) -> tuple[Array, Array]:
        """The numbers, NaN where there is none; and which cells are words, and not missing."""
        found, words = self._bare(cells), np.zeros(len(cells), bool)
        if found is None:
            absent = self.absent(texts := tidied(cells))
            texts = pc.if_else(absent, None, texts)
            if (found := self._bare(texts)) is None:
                words = np.isnan(found := self._dressed(texts)) & ~absent
        if codes := [*(self.usual or ()), *self.codes]:  # -99 also stands for -99.0 and -99,0.
            marks = to_numeric([code.replace(",", ".") for code in codes], errors="coerce")
            marks = marks.astype(np.float32 if cells.type == pa.float32() else float)
            found = np.where(np.isin(found, marks), np.nan, found)
        return found, words

    def _bare(self, cells: pa.Array) -> Array | None:
        """Many times quicker than `_dressed`, where every cell is a plain number."""
        if is_numeric(cells):
            return floats(cells)
        if cells.type == pa.string() and (not self.unit or is_currency(self.unit)):
            if self.decimal == ",":
                cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
            with suppress(pa.ArrowInvalid):
                floats(cells[:20])  # A cast is slow to fail on many cells.
                return floats(cells)
        return None

    def _dressed(self, texts: pa.Array) -> Array:
        mark, unit = self.decimal or ".", self.unit.strip()
        if pc.string_is_ascii(texts).false_count:
            texts = pc.utf8_normalize(texts, "NFKC")
            texts = pc.replace_substring_regex(texts, "[\N{MINUS SIGN}\N{EN DASH}]", "-")
        name = pc.utf8_normalize(unit, "NFKC").as_py()
        name = rf"\Q{name.removesuffix('s')}\Es?" if len(name) > 2 else rf"\Q{name}\E"
        before = f"(?:{name})?" * is_currency(unit)
        after = before or name * bool(unit)
        parts = pc.extract_regex(
            texts,
            rf"^(?P<lead>\(?[-+]? ?{before} ?\(?[-+]?) ?(?P<digits>{_DIGITS[mark]})"
            rf"(?P<power>(?:[eE][-+]?\d+)?)(?P<tail>\)? ?{after}\)?)$",
        )
        lead, digits, power, tail = parts.flatten()
        digits = pc.replace_substring_regex(digits, rf"[^\d{mark}]", "")
        digits = pc.binary_join_element_wise(pc.replace_substring(digits, ",", "."), power, "")
        opened, closed, minus = (
            flags(pc.match_substring(*each)) for each in ((lead, "("), (tail, ")"), (lead, "-"))
        )
        signs = np.where(opened == closed, np.where(opened | minus, -1, 1), np.nan)
        found = signs * floats(digits) / {"%": 100, "‰": 1000}.get(unit, 1)
        return np.where(flags(pc.equal(texts, "0")), 0, found)


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit.strip()) is not None


def loose_numbers(cells: pa.Array) -> Array:
    """Of a column whose spelling is not settled yet."""
    cells = cells if is_numeric(cells) else as_text(cells)
    return Spelling().learnt(cells).numbers(cells)[0]
