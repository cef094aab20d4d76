"""The first pass over a file's batches, which settles what its columns hold."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.table.contents import Contents
from mixpipe.datasets.table.file import Batch, Declared, File
from mixpipe.datasets.table.options import USUAL, Options
from mixpipe.datasets.table.spellings import Spelling, is_currency
from mixpipe.datasets.table.survey import Survey

_SURVEYED_CELLS = 2**20


def _ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The next is read while this one is worked on."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while batch := coming.result():
            coming = pool.submit(next, batches, None)
            yield batch


@dataclass
class Reader:
    file: File
    options: Options
    room: float = 0
    """The bytes of surveyed batches that may be kept, so that they need not be read again."""

    def survey(self, indices: list[int], as_words: set[int | None]) -> dict[int, Contents]:
        file, size, n_cells = self.file, 0, min(2**14, max(2**10, _SURVEYED_CELLS // len(indices)))
        pending = surveys = {index: Survey(n_cells, index in as_words) for index in indices}
        self.types: dict[int, pa.DataType] = {}
        kept, batches = deque[Batch](), _ahead(file.filled(indices, self.types))
        while pending and (batch := next(batches, None)):
            for index, survey in pending.items():
                survey.add(batch.cells[index])
                if self.options.decimal != "," or survey.parsed_as != pa.float64():
                    self.types[index] = survey.parsed_as
            pending = {index: survey for index, survey in pending.items() if not survey.is_done}
            kept.append(batch)
            if (size := size + sum(cells.nbytes for cells in batch.cells.values())) > self.room:
                kept.clear()
                if file.n_rows and 0 < len(pending) < len(batch.cells):  # The others stay unread.
                    batches = file.filled([*pending], self.types, int(batch.rows[-1]) + 1)
        again = (kept.popleft() for _ in range(len(kept)))
        self.surveyed = chain(again, batches) if size <= self.room else None
        spellings = self._spellings(surveys)
        return {
            index: Contents(survey, spellings[index], file.declared.get(index, Declared()))
            for index, survey in surveys.items()
        }

    def batches(self, indices: list[int]) -> Iterator[Batch]:
        return self.surveyed or _ahead(self.file.filled(indices, self.types))

    def _spellings(self, surveys: dict[int, Survey]) -> dict[int, Spelling]:
        """A column that does not show its own decimal mark has that of the others."""
        codes, spellings = self.options.missing_by_column(), {}
        typed = {index: each.decimal for index, each in self.file.declared.items() if each.decimal}
        usual = codes.pop(USUAL, None)
        own = {index: each for name, each in codes.items() for index in self.file.indices(name)}
        for index, survey in surveys.items():
            declared = self.file.declared.get(index, Declared())
            labels = dict(declared.labels)
            missing = [labels.get(code, code) for code in (*own.get(index, ()), *(usual or ()))]
            spellings[index] = Spelling(usual, (*declared.missing, *missing)).learnt(
                survey.found[0]
            )
        shown = [each.decimal for index, each in spellings.items() if index not in typed]
        common = max(".,", key=shown.count) if any(shown) else ""
        self.decimal = self.options.decimal or common
        return {
            index: each._replace(
                decimal=typed.get(index) or self.options.decimal or each.decimal or common
            )
            for index, each in spellings.items()
        }

    def refuse_doubtful_marks(self, name: str, contents: Contents) -> None:
        """Where no cell of the file shows whether 1,234 or 1.234 is over a thousand."""
        spelling, numbers = contents.spelling, contents.numbers
        if spelling.decimal or not spelling.doubtful:
            return
        cell, is_english = spelling.doubtful[0], self.file.separator == ","
        # Three decimals, if such they were, would be written on 820 too.
        has_hundreds = (
            (abs(numbers) >= 100) & (abs(numbers) < 1000) & (numbers == numbers.round())
        ).any()
        if "," in cell:
            is_plain = is_english or has_hundreds or is_currency(spelling.unit)
        else:
            is_plain = self.file.separator != ";" and not (has_hundreds and spelling.doubtful[2:])
        if not is_plain:
            mark, other = ",." if "," in cell else ".,"
            raise MixpipeError(
                f"{self.file.path}, column {name!r}: {cell!r} may hold decimals or thousands. "
                f"Set dataset.decimal={mark} for decimals, or dataset.decimal={other} if not."
            )
