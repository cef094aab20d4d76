"""What a column holds: numbers, dates, words or classes."""

from __future__ import annotations

import re
from functools import cached_property
from operator import le
from typing import Literal

import numpy as np

from mixpipe.core.data import UNKNOWN_CLASS
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.frames import encode_frame
from mixpipe.core.scans import MAX_LEVELS
from mixpipe.core.types import Array
from mixpipe.datasets.table.cells import GLANCE, Cells
from mixpipe.datasets.table.spellings import DATE, FORMATTED, parse_numbers

Kind = Literal["numbers", "truths", "dates", "words"]


class Column(Cells):
    def kind(self) -> Kind:
        """Numbers of some kind, unless the column is plainly one of words."""
        if self.holds_words:
            self.refuse_units()
            self._refuse_twins()
            return "words"
        return self.quantity

    @property
    def quantity(self) -> Kind:
        if self.holds_dates:
            return "dates"
        return "truths" if self._holds_truths else "numbers"

    def encoded(self, kind: Kind, levels: tuple[str, ...] = (), choosing: bool = True) -> Array:
        """True and false as 1 and 0, dates as days, and words as indices among the `levels`."""
        if kind == "words":
            codes, texts = self._among_words
            if self.missing is None:  # A model's level is one, even if it is spelt NA.
                texts = texts.mask((written := self._texts[1]).isin(levels), written)
            frame = texts.astype("string").to_frame()
            return encode_frame(frame, [self.name], {self.name: levels})[0][codes, 0]
        if kind == "dates":
            return self._days
        if kind == "truths":
            codes, texts = self.among_numbers
            return texts.str.lower().map({"true": 1, "false": 0}).to_numpy(float)[codes]
        return self.numbers(f", or {self._as_text}" if choosing else "")

    def n_missing(self, kind: Kind) -> int:
        rows, answers, numbers, words, *_ = self.census
        return rows - (answers if kind == "words" else numbers + words)

    @cached_property
    def holds_dates(self) -> bool:
        if self.is_numeric:
            return False
        texts = self.among_numbers[1].dropna().head(GLANCE)
        return bool(texts.str.fullmatch(DATE, case=False).sum() > len(texts) / 2)

    @cached_property
    def _holds_truths(self) -> bool:
        return not self.is_numeric and bool(
            self.among_numbers[1].dropna().str.lower().isin(["true", "false"]).all()
        )

    @cached_property
    def holds_words(self) -> bool:
        if self.is_numeric or self._holds_truths or self.holds_dates:
            return False
        return self.census.numbers < self.census.words and le(*self._varieties())

    @property
    def may_hold_text(self) -> bool:
        """Whether it could hold words or dates, were its numbers spelt otherwise."""
        outnumbered = self.census.numbers < self.census.words
        return self.holds_dates or (outnumbered and not self._holds_truths)

    def _varieties(self) -> tuple[int, int]:
        """How many different numbers there are, and how many different words."""
        texts = self.among_numbers[1]
        return texts[self.look_numeric].nunique(), texts[~self.look_numeric].nunique()

    @cached_property
    def _days(self) -> Array:
        import pandas as pd

        codes, texts = self.among_numbers
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        for row in np.flatnonzero((dates.isna() & texts.notna()).to_numpy()[codes])[:1]:
            problem = f"{texts[codes[row]]!r} is not a date written as 2024-01-31"
            raise self._error(row, f"{problem}. Write it so, or {self._as_text}.")
        days = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        return days.to_numpy(float)[codes]

    def refuse_units(self) -> None:
        """Measurements such as 3 mm are seldom levels, and must not pass for free text."""
        codes, texts = self.among_numbers
        words = texts.dropna().drop_duplicates().head(GLANCE)
        units = words.str.extract(f"^{FORMATTED}([^0-9]+)$")[0]
        if len(words) > 2 and units.notna().all() and units.nunique() == 1:
            problem = f"{words.iloc[0]!r} is a number with a unit. Remove the units"
            row = int(np.argmax(codes == words.index[0]))
            raise self._error(row, f"{problem}, or {self._as_text}.")

    @property
    def _as_text(self) -> str:
        return f"set dataset.text=[{self.name}] to take the cells as categories, as written"

    def _refuse_twins(self) -> None:
        """One answer spelt in two ways is seldom two levels."""
        codes, texts = self.among_numbers
        words = texts.dropna().drop_duplicates()
        alike = words.str.normalize("NFKC").str.casefold().str.rstrip(".")
        for index in words.index[alike.duplicated()][:1]:
            twin = words[alike == alike[index]].iloc[0]
            problem = f"{words[index]!r} looks like {twin!r}. Spell them alike"
            raise self._error(int(np.argmax(codes == index)), f"{problem}, or {self._as_text}.")

    def numbers(self, other_way: str = "") -> Array:
        numbers = self.as_numbers
        if self.is_numeric:
            wrong = np.isinf(numbers)
        else:
            codes, texts = self.among_numbers
            wrong = texts.notna().to_numpy()[codes] & ~np.isfinite(numbers)
        for row in np.flatnonzero(wrong)[:1]:
            text = str(self.cells.iloc[row]).strip()[:60]
            advice = f"Mend it, or list it in dataset.missing=[{text}] if it means missing"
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
        return weights + 0

    def classes(self) -> Array:
        """The different labels, in sorted order."""
        names = self.levels()
        if not names:
            raise MixpipeError(f"{self.path}, column {self.name!r}: every label is missing.")
        names += (UNKNOWN_CLASS,) * (self.census.answers < self.n_rows)
        # Whole numbers sort as numbers in figures; "01" stays text, so that it differs from "1".
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
        return np.unique(np.array(names).astype(np.int64 if whole else str))

    def labels(self, classes: Array) -> Array:
        """Each cell's index among the classes."""
        import pandas as pd

        codes, texts = self._among_words
        return pd.Index(classes.astype(str)).get_indexer(pd.Index(texts.fillna(UNKNOWN_CLASS)))[
            codes
        ]

    def known_classes(self, as_text: bool) -> Array:
        """In sorted order. Numbers are numbers, so 1.0 is the class 1; but 01 is a name."""
        texts = self.among_numbers[1].dropna()
        numbers = parse_numbers(texts, self.decimal)
        if as_text or not (abs(numbers) < 2**53).all() or texts.str.match(r"-?0\d").any():
            classes = np.array(self.levels())
        else:
            classes = np.unique(numbers if (numbers % 1).any() else numbers.astype(np.int64))
        if not 0 < len(classes) <= MAX_LEVELS:
            raise MixpipeError(
                f"{self.path}, column {self.name!r} must name 1 to {MAX_LEVELS:,} classes "
                f"(dataset.known), not {len(classes):,}."
            )
        if not as_text and _are_words(classes):
            self._refuse_twins()
        return classes

    def known_codes(self, classes: Array) -> Array:
        """Each cell's index among the known classes, or NaN if it is missing."""
        import pandas as pd

        if _are_words(classes):
            codes, texts = self._among_words
            found = pd.Index(classes.astype(str)).get_indexer(pd.Index(texts))
        else:
            codes, texts = self.among_numbers
            found = pd.Index(classes).get_indexer(pd.Index(self._parsed))
        for row in np.flatnonzero((texts.notna().to_numpy() & (found < 0))[codes])[:1]:
            problem = f"{texts[codes[row]]!r} is not among the model's classes, {listed(classes)}"
            raise self._error(row, f"{problem}. dataset.known=null ignores the column.")
        return np.where(found < 0, np.nan, found)[codes]

    def n_unknown(self, classes: Array) -> int:
        return self.n_missing("words" if _are_words(classes) else "numbers")


def _are_words(classes: Array) -> bool:
    return classes.dtype.kind not in "iuf"
