"""What a surveyed column holds: numbers, truths, dates or levels."""

import re
from collections import Counter

import numpy as np
from pyarrow import compute as pc

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.frames import Ordered
from mixpipe.datasets.table.column import Column, Kind
from mixpipe.datasets.table.file import Declared
from mixpipe.datasets.table.levels import in_natural_order, merged
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.spellings import DATE, Spelling, is_currency, tidied
from mixpipe.datasets.table.survey import Survey

_MOST_GRADES, _MOST_SIZES = 30, 12
_GRADE = re.compile(r"(?=.*\d)(?=.*[^\d.,])(?!#|.*\d[^\W\d][.,\d])")  # Not #DIV/0!, or 1O.5.
_NEIGHBOURS = {
    "NA": {"EU", "EMEA", "APAC", "APJ", "ANZ", "LATAM", "MENA", "OC", "BW", "ZA", "ZM", "ZW"},
    "Na": {"K", "Ca", "Cl", "Mg"},
}
"""Beside one of these, the spelling may be North America, Namibia or sodium."""


class Contents:
    """A survey's cells, read in a spelling."""

    def __init__(self, survey: Survey, spelling: Spelling, declared: Declared) -> None:
        self.survey, self.spelling, self.declared = survey, spelling, declared
        self.cells, self.repeats = survey.found
        self.numbers, self.is_word = spelling.numbers(self.cells)
        self.is_number = ~np.isnan(self.numbers)
        self.words: list[str] = tidied(self.cells.filter(self.is_word)[:5000]).to_pylist()
        self.n_answers = int(self.repeats[self.is_number | self.is_word].sum())

    @property
    def kind(self) -> Kind:
        words, numbers, unit = self.words, self.numbers[self.is_number], self.spelling.unit
        n_different, n_words = len(numbers) + self.is_word.sum(), self.repeats[self.is_word].sum()
        repeated = self.survey.counts is not None and self.n_answers >= 3 * n_different
        if self.declared.labels or self.survey.order:
            return "levels"
        if not words:  # 64GB names a size, where 3 mm measures one.
            is_size = (
                unit.isalpha() and not is_currency(unit) and (numbers == numbers.round()).all()
            )
            return "levels" if is_size and repeated and n_different <= _MOST_SIZES else "numbers"
        if not len(numbers) and {*map(str.lower, words)} <= {"true", "false"}:
            return "truths"
        if 2 * sum(map(bool, map(DATE.fullmatch, words[:200]))) > min(200, n_different):
            return "dates"
        # Each word has a number and says more of it, as in 5+, <1, 18-24 or 1 - Poor.
        graded = all(map(_GRADE.match, words))
        if graded and repeated and n_different <= _MOST_GRADES:
            return "levels"
        outnumber = 2 * n_words > self.n_answers and 2 * len(numbers) <= n_different
        return "levels" if outnumber else "numbers"

    def texts(self) -> Counter[str]:
        """The cells that are not missing when they are taken as words."""
        texts, counts = tidied(self.cells), Counter[str]()
        filled = ~self.spelling.absent(texts, among_numbers=False)
        for text, count in zip(texts.filter(filled).to_pylist(), self.repeats[filled], strict=True):
            counts[text] += count
        return counts

    def column(self, options: Options, index: int, name: str, as_written: bool) -> Column:
        column = Column(options, index, name, self.spelling, "levels" if as_written else self.kind)
        if column.kind == "levels":
            column.levels = self._levels(column, as_written)
        column.words, column.has_few_values = self.words[:20], len(self.cells) <= _MOST_GRADES
        return column

    def classes(self, options: Options, index: int, name: str, as_written: bool) -> Column:
        """In sorted order. Numbers are numbers, so 1.0 is the class 1; but 01 is a name."""
        column, numbers = Column(options, index, name, self.spelling), self.numbers[self.is_number]
        padded = pc.match_substring_regex(tidied(self.cells), r"^-?0\d").true_count
        are_names = as_written or self.words or padded or self.spelling.unit
        if are_names or self.survey.counts is None or not 0 <= abs(numbers).max(initial=-1) < 2**53:
            column.kind, column.levels = "levels", tuple(sorted(self._levels(column, as_written)))
            column.classes = np.array(column.levels)
        else:
            column.classes = np.unique(numbers if (numbers % 1).any() else numbers.astype(np.int64))
        return column

    def _levels(self, column: Column, as_written: bool) -> tuple[str, ...]:
        where, counts = f"{column.options.path}, column {column.name!r}", self.texts()
        if self.survey.counts is None:
            raise MixpipeError(
                f"{where} holds too many different texts to be levels. Leave it out."
            )
        for code, neighbours in _NEIGHBOURS.items() if self.spelling.usual is None else ():
            is_doubtful = code not in self.spelling.codes and neighbours & {*counts}
            if is_doubtful and as_written:
                counts += Counter({code: self.survey.counts[code]})
            elif is_doubtful and self.survey.counts[code]:
                raise MixpipeError(
                    f"{where}: {code!r} may be missing, or a code like the others. To keep it, "
                    f"set {column.options.as_levels(column.name)}. If it means missing, set "
                    f"{column.options.as_missing(column.name, [code])}."
                )
        if order := [label for _, label in self.declared.labels] or [*self.survey.order]:
            levels = [*dict.fromkeys(text.strip() for text in order if text.strip() in counts)]
            return Ordered(levels) if self.declared.ordinal or self.survey.order else tuple(levels)
        levels_of = {text: text for text in counts} if as_written else merged(counts)
        if twins := [text for text, level in levels_of.items() if text != level]:
            column.notes.append(f"other spellings merged: {listed(twins, 3)}")
        return tuple(in_natural_order({*levels_of.values()}))
