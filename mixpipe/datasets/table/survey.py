"""What is learnt of a column before it is converted. It does not depend on where batches end."""

from collections import Counter
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from mixpipe.core.scans import MAX_LEVELS
from mixpipe.core.types import Array
from mixpipe.datasets.table.spellings import Spelling, as_text, is_numeric

MOST_TEXTS, MOST_CLASSES = 2 * MAX_LEVELS, 2**20
"""How many different cells are counted. Several may be spellings of one level."""


class Survey:
    """Keeps the first filled cells. Unless they are plain numbers, it counts all cells too, for as
    long as there are few different ones.
    """

    def __init__(self, room: int, as_words: bool) -> None:
        self.room, self.as_words, self.n_rows = room, as_words, 0
        self.first: list[pa.Array] = []
        self.counts: Counter[str] | None = Counter()
        self.order: dict[str, None] = {}
        """The levels of an ordered type."""
        self.is_nested, self.parsed_as = False, pa.string()

    @property
    def is_done(self) -> bool:
        return self.counts is None and not self.room

    def add(self, cells: pa.Array) -> None:
        self.n_rows += len(cells)
        if pa.types.is_nested(cells.type):
            self.is_nested, self.room, self.counts, self.first = True, 0, None, [as_text(cells[:9])]
        elif getattr(cells.type, "ordered", False):
            self.order |= dict.fromkeys(as_text(cells.dictionary).to_pylist())
        elif is_numeric(cells) and not self.as_words:
            self.counts = None
        if self.room:
            self._keep(cells if is_numeric(cells) else as_text(cells))
        if self.counts is not None:
            most = MOST_CLASSES if self.as_words else MOST_TEXTS
            is_coded = pa.types.is_dictionary(cells.type)
            if not is_coded and len(cells[: 2 * most].unique()) > most + 2:
                cells = cells[: 2 * most]
            codes = cells.dictionary_encode()
            repeats = np.bincount(codes.indices.drop_null().to_numpy())
            used = np.flatnonzero(repeats)[: most + 3]
            found = zip(
                as_text(codes.dictionary.take(used)).to_pylist(), repeats[used], strict=True
            )
            self.counts.update({text: int(count) for text, count in found if text})
            self.counts = self.counts if len(self.counts) <= most else None
            self.parsed_as = pa.dictionary(pa.int32(), pa.string()) if self.counts else pa.string()

    def _keep(self, cells: pa.Array) -> None:
        filled = pc.equal(cells, cells) if is_numeric(cells) else pc.not_equal(cells, "")
        filled = cells.filter(filled)
        self.first.append(filled.take(np.arange(min(self.room, len(filled)))))
        self.room -= len(self.first[-1])
        if self.room or self.as_words or self.order or is_numeric(cells):
            return
        values = pa.concat_arrays(self.first).unique()
        spelling = Spelling().learnt(values)
        numbers, words = spelling.numbers(values)
        # Arrow's parser must then agree with ours, whatever the other columns' decimal mark is.
        is_bare = spelling.decimal == "." or not (spelling.decimal or spelling.doubtful)
        if is_bare and not (spelling.unit or words.any() or np.isnan(numbers).all()):
            self.counts, self.parsed_as = None, pa.float64() if spelling.decimal else pa.int64()

    @cached_property
    def found(self) -> tuple[pa.Array, Array]:
        """The different cells in order of appearance, and how often each occurs."""
        if self.counts is not None:
            return pa.array(self.counts, pa.string()), np.array([*self.counts.values()], int)
        values, repeats = pc.value_counts(pa.concat_arrays(self.first)).flatten()
        return values, repeats.to_numpy()
