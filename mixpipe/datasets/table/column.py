"""How the cells of a column become numbers, or an error that names the cell."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from pandas import Timedelta, Timestamp, to_datetime
from pyarrow import compute as pc

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.frames import level_codes
from mixpipe.core.types import Array
from mixpipe.datasets.table.file import Batch
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.spellings import Spelling, as_text, flags, floats, is_numeric, tidied

Kind = Literal["numbers", "truths", "dates", "levels", "weights"]


@dataclass
class Column:
    options: Options
    index: int
    """Its position in the file."""
    name: str
    spelling: Spelling
    kind: Kind = "numbers"
    levels: tuple[str, ...] = ()
    classes: Array | None = None
    """Of a label or of known classes: the cells are then indices among these."""
    words: list[str] = field(default_factory=list)
    """Those that were seen among its numbers."""
    has_few_values: bool = False
    notes: list[str] = field(default_factory=list)

    def values(self, batch: Batch) -> Array:
        """True and false as 1 and 0, dates as days, and levels as their indices."""
        cells, codes = batch.cells[self.index], None
        if self.kind == "weights":
            cells = cells if is_numeric(cells) else as_text(cells)
        elif self.kind != "numbers" or pa.types.is_dictionary(cells.type):
            coded = cells.dictionary_encode()  # Each different cell is then converted once.
            codes = coded.indices.cast(pa.int64()).fill_null(len(coded.dictionary)).to_numpy()
            used = np.bincount(codes, minlength=len(coded.dictionary) + 1)[:-1] > 0
            cells = pc.if_else(used, coded.dictionary, None)
        found, wrong = self._converted(cells)
        if wrong.any():
            at = int((wrong if codes is None else np.append(wrong, False)[codes]).argmax())
            text = tidied(cells.slice(at if codes is None else codes[at], 1))[0].as_py()
            where = f"{self.options.path}, row {batch.rows[at] + 1}, column {self.name!r}"
            raise MixpipeError(f"{where}: {text[:60]!r} {self._fault(text)}.")
        return found if codes is None else np.append(found, np.nan)[codes]

    def _converted(self, cells: pa.Array) -> tuple[Array, Array]:
        """The values, and which cells have none though they are not missing."""
        if self.kind == "weights":
            found = self.spelling.numbers(cells)[0]
            return found + 0, ~(found >= 0) | np.isinf(found)
        if self.kind == "numbers":
            found, wrong = self.spelling.numbers(cells)
            if self.classes is not None:
                ranks = np.searchsorted(self.classes, found).clip(max=len(self.classes) - 1)
                wrong |= (self.classes[ranks] != found) & ~np.isnan(found)
                found = np.where(np.isnan(found), np.nan, ranks)
            return found, wrong | np.isinf(found)
        texts = tidied(cells)
        absent = self.spelling.absent(texts, self.kind != "levels")
        if self.kind == "levels":
            if self.spelling.usual is None:  # A model's level is one, even if it is spelt NA.
                own = pa.array({*self.levels} - {*self.spelling.codes}, pa.string())
                absent &= ~flags(pc.is_in(texts, own))
            found, name = np.full(len(texts), np.nan), self.name if self.classes is None else None
            found[~absent] = level_codes(texts.filter(~absent).to_pylist(), self.levels, name)
            return found, (found < 0) & (self.classes is not None)
        if self.kind == "truths":
            found = floats(pc.index_in(pc.utf8_lower(texts), pa.array(["false", "true"])))
        else:
            dates = to_datetime(texts.to_pandas(), format="ISO8601", errors="coerce", utc=True)
            found = ((dates - Timestamp(0, tz="UTC")) / Timedelta(days=1)).to_numpy(float)
        return np.where(absent, np.nan, found), np.isnan(found) & ~absent

    def _fault(self, text: str) -> str:
        if self.classes is not None:
            return (
                f"is not among the model's classes, {listed(self.classes)}. "
                "dataset.known=null ignores the column"
            )
        if self.kind == "weights":
            return "is not a weight, which is a number from 0. Mend it, or remove the row"
        if self.kind == "dates":
            return "is not a date written as 2024-01-31. Write it so"
        other = self.spelling._replace(decimal="." if self.spelling.decimal == "," else ",")
        if np.isfinite(other.numbers(pa.array([text]))[0][0]):
            return "has another decimal mark than the rest. Write them alike"
        words = [*dict.fromkeys([text, *self.words])][:20]
        advice = f"Mend it, or if it means missing, set {self.options.as_missing(self.name, words)}"
        if self.has_few_values:
            advice += f". To take the cells as levels, set {self.options.as_levels(self.name)}"
        else:
            advice += ". If the column holds codes, list it in dataset.exclude"
        unit = self.spelling.unit.strip()
        return f"is not a finite number{f' in {unit}' * bool(unit)}. {advice}"
