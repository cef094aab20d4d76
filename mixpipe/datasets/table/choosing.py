"""Which of a file's columns are fitted, and as what."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.source import Piece, Source
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.encoding import Encoding, Spelling
from mixpipe.datasets.table.grid import Grid
from mixpipe.datasets.table.layout import HEADER
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.reading import describe
from mixpipe.datasets.table.relevance import is_surely_kept, reason_to_leave_out
from mixpipe.datasets.table.spellings import parse_numbers


class Choice:
    """Made from the names and the options; the cells, or summaries of them, then `settle` it."""

    def __init__(self, options: Options, grid: Grid) -> None:
        self.options, self.grid = options, grid
        self.spelling = Spelling(options.path, grid.names, options.missing, grid.decimal)
        self.text = {grid.index(name) for name in options.text or []}
        label, weight, known = (
            grid.index(name) if name else None
            for name in (options.label, options.weight, options.known)
        )
        self.encoding = Encoding(weight=weight, label=label, known=known)
        parts = [(label, "the label"), (weight, "the weight")]
        roles = [(index, role) for index, role in parts if index is not None]
        self.named = [grid.index(name) for name in options.columns or []]
        included = [grid.index(name) for name in options.included]
        for index, count in Counter([*self.named, *(index for index, _ in roles)]).items():
            if count > 1:
                name = grid.names[index]
                raise MixpipeError(f"dataset.columns, .label and .weight name {name!r} twice.")
        if known is not None:
            if known in (*self.named, *included, weight):
                raise MixpipeError(
                    f"{grid.names[known]!r} holds the known classes (dataset.known), so it "
                    "cannot also be fitted, a covariate or the weight."
                )
            roles.append((known, "the known classes" + " and the label" * (known == label)))
        excluded = [index for name in options.exclude or [] for index in grid.indices(name)]
        self.unfitted = dict.fromkeys(excluded, "left out: in dataset.exclude") | dict(roles)
        self.candidates = [
            index
            for index in dict.fromkeys([*(self.named or range(len(grid.names))), *included])
            if index in included or index not in self.unfitted
        ]
        self.asked = {*self.named, *included}
        self.needed = list(dict.fromkeys([*self.candidates, *dict(roles)]))
        self.as_words = (self.text - {weight}) | {label, known}
        if options.header is None and not self.asked:
            self._refuse_numeric_names()

    def is_plain(self, first_rows: Column, index: int) -> bool:
        """Whether later rows cannot change what becomes of a typed file's column."""
        if index in self.as_words or first_rows.cells.dtype.kind not in "iuf":
            return False
        if index == self.encoding.weight:
            return bool((first_rows.as_numbers > 0).any())
        if index in self.asked:
            return not first_rows.is_empty
        return is_surely_kept(first_rows, bool(self.options.weight))

    def settle(self, column: Callable[[int], Column]) -> None:
        """Fill in the encoding, or raise what is wrong with the cells."""
        encoding = self.encoding
        self.fitted = self._choose(column)
        for index, cells in self.fitted.items():
            encoding.kinds[index] = "words" if index in self.text else cells.kind()
            if encoding.kinds[index] == "words":
                encoding.levels[index] = cells.levels()
            else:
                encoding.values(cells, index)  # Which checks them.
        if len(encoding.levels) == len(self.fitted):
            self._refuse_names_among_rows()
        if encoding.weight is not None and not (weight := column(encoding.weight)).weights().any():
            raise MixpipeError(f"{weight.path}, column {weight.name!r}: every weight is 0.")
        if encoding.label is not None:
            label = column(encoding.label)
            encoding.classes = label.classes()
            if n_unknown := label.n_rows - label.census.answers:
                logging.getLogger("mixpipe").warning(
                    f"Warning: {self.options.label!r} is missing in {n_unknown:,} of "
                    f"{label.n_rows:,} rows. They are fitted, and left out of the metrics."
                )
        if encoding.known is not None:
            known = column(encoding.known)
            classes = encoding.known_classes = known.known_classes(encoding.known in self.text)
            n_unknown = known.n_unknown(classes)
            self.unfitted[encoding.known] += (
                f" ({listed(classes)}), unknown in {n_unknown:,} of {known.n_rows:,} rows"
            )

    def data(self, rows: Piece | Source, n_rows: int, counted: bool = True) -> Data:
        names, encoding = self.grid.names, self.encoding
        columns = tuple(names[index] for index in self.fitted)
        levels = {names[index]: words for index, words in encoding.levels.items()}
        entries = [
            (column.name, kind, column.n_missing(kind) if counted else 0)
            for column, kind in zip(self.fitted.values(), encoding.kinds.values(), strict=True)
        ]
        reading = describe(self.grid, n_rows, entries, levels, self._others(self.fitted))
        about: dict[str, Any] = {"levels": levels, "reading": reading, "skipped": self.grid.skipped}
        if encoding.known is not None:
            columns, about["known"] = (*columns, names[encoding.known]), encoding.known_classes
        if isinstance(rows, Source):
            return Data(rows, columns, **about)
        labels = None if encoding.classes is None else encoding.classes[rows.labels]
        return Data(rows.rows, columns, labels, rows.weights, **about)

    def _choose(self, column: Callable[[int], Column]) -> dict[int, Column]:
        fitted, path = {}, self.options.path
        for index in self.candidates:
            cells, asked = column(index), index in self.asked or index in self.text
            if not asked and (reason := reason_to_leave_out(cells, bool(self.options.weight))):
                self.unfitted[index] = f"left out: {reason}"
            elif cells.name:
                fitted[self.grid.index(cells.name)] = cells  # The look-up refuses a repeated name.
            else:
                raise MixpipeError(
                    f"Column {index + 1} of {path} has no name. "
                    "Name it, leave it out with dataset.columns=[...], or pass over a title "
                    "with dataset.skip."
                )
        if not fitted:
            reasons = "; ".join(f"{name!r} is {reason}" for name, reason in self._others({})[:6])
            raise MixpipeError(
                f"{path} has no column to fit: {reasons}. "
                "Name some in dataset.columns, or check dataset.separator."
            )
        return fitted

    def _others(self, fitted: dict[int, Column]) -> list[tuple[str, str]]:
        """What became of each column that is not fitted."""
        unnamed = "left out: not in dataset.columns"
        return [
            (name or f"column {index + 1}", self.unfitted.get(index, unnamed))
            for index, name in enumerate(self.grid.names)
            if index not in fitted
        ]

    def _refuse_numeric_names(self) -> None:
        import pandas as pd

        names = pd.Series([self.grid.names[index] for index in self.candidates], dtype=str)
        if not self.grid.typed and np.isfinite(parse_numbers(names, self.grid.decimal)).any():
            raise MixpipeError(
                f"The first line of {self.options.path} holds numbers. {HEADER} "
                "If it is a title, set dataset.skip."
            )

    def _refuse_names_among_rows(self) -> None:
        """Where every column holds words, only recurrence tells names from cells."""
        path, levels, columns = self.options.path, self.encoding.levels, [*self.fitted.values()]
        if self.options.header is None and all(self.grid.names[p] in levels[p] for p in levels):
            raise MixpipeError(f"The first line of {path} recurs among its cells. {HEADER}")
        n_rows, most = columns[0].n_rows, max(map(len, levels.values()))
        telling = self.options.skip is None and len(columns) > 1 and n_rows >= 30
        if telling and most < n_rows / 5 and all(map(_first_is_alone, columns)):
            raise MixpipeError(
                f"No cell of row 1 of {path} occurs again, so it may be a second line of "
                "names. Remove one of the two, or set dataset.skip=1 to take that one."
            )


def _first_is_alone(column: Column) -> bool:
    first = column.words().iloc[0]
    counts = accumulate((part.words() == first).sum() for part in column.parts())
    return first == first and all(count < 2 for count in counts)
