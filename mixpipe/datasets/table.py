"""A user's own CSV or TSV file."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mixpipe.core.data import Data, default_names
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.frames import encode_frame
from mixpipe.core.registry import register
from mixpipe.datasets.cells import UNKNOWN_CLASS, Column, parse_numbers
from mixpipe.datasets.delimited import LAYOUT, Delimited

HEADER = "Set dataset.header=false if it is a row, or dataset.header=true if they are names."


@register("dataset", "table")
@dataclass
class Table:
    """A CSV or TSV file of numbers, text and missing cells; `label` and `weight` name columns."""

    path: str
    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    label: str | None = None
    weight: str | None = None
    text: list[str] | None = None
    """Columns to read as categories, whatever they hold."""
    missing: list[str] | None = None
    """What means missing besides an empty cell, in place of the usual spellings."""
    header: bool | None = None
    """Whether the first line holds names. By default it must, and one like a row is refused."""
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8"

    def load(self) -> Data:
        import pandas as pd

        file = Delimited.open(self.path, self.separator, self.encoding)
        names = self._names(file.first_line())
        fitted, text = self._fitted(names), self.text or []
        # A spelling such as -99 can be matched only before it becomes a number.
        verbatim = names if self.missing else [*text, self.label]
        frame = file.rows(
            len(names),
            header=None if self.header is False else 0,
            dtype={place: str for place, name in enumerate(names) if name in verbatim},
            decimal=self.decimal,
        )

        def column(name: str) -> Column:
            return Column(self.path, name, frame[names.index(name)], self.missing, self.decimal)

        values = {n: column(n).words() if n in text else column(n).values() for n in fitted}
        rows, levels = encode_frame(pd.DataFrame(values, copy=False), fitted)
        if self.header is None and all(name in levels.get(name, ()) for name in fitted):
            raise MixpipeError(f"The first line of {self.path} recurs among its cells. {HEADER}")
        weights = None if self.weight is None else column(self.weight).weights()
        labels = None if self.label is None else column(self.label).labels()
        if labels is not None and (n_unknown := np.count_nonzero(labels == UNKNOWN_CLASS)):
            logging.getLogger("mixpipe").warning(
                f"Warning: {self.label!r} is missing in {n_unknown:,} of {len(labels):,} rows. "
                f"They are fitted, and the metrics count them as the class {UNKNOWN_CLASS}."
            )
        return Data(rows, tuple(fitted), labels=labels, weights=weights, levels=levels)

    def _names(self, first_line: list[str]) -> list[str]:
        # With the wrong separator, whole lines would pass for the levels of one column.
        marks = {",", ";", "\t", "|"} if len(first_line) == 1 else {";", "\t"}
        if not (self.separator or self.columns):
            for mark in sorted(marks & set(first_line[0]))[:1]:
                raise MixpipeError(f"The first cell of {self.path} holds {mark!r}. {LAYOUT}")
        return list(default_names(len(first_line))) if self.header is False else first_line

    def _fitted(self, names: list[str]) -> list[str]:
        import pandas as pd

        apart = [name for name in (self.label, self.weight) if name is not None]
        fitted = self.columns or [name for name in names if name not in apart]
        counts = Counter(names)
        if self.header is None and self.columns is None:
            numbers = parse_numbers(pd.Series(fitted, dtype=str), self.decimal)
            if np.isfinite(numbers).any():
                raise MixpipeError(f"The first line of {self.path} holds numbers. {HEADER}")
        for name in [*fitted, *apart, *(self.text or [])]:
            if name not in counts:
                raise unknown("column", name, names)
            if not name:
                raise MixpipeError(
                    f"Column {names.index(name) + 1} of {self.path} has no name. "
                    "Name it, or leave it out with dataset.columns=[...]."
                )
        if not fitted:
            raise MixpipeError(f"{self.path} has no column to fit besides its label or weight.")
        for name, count in Counter([*fitted, *apart]).items():
            if counts[name] > 1:
                raise MixpipeError(f"{self.path} has {counts[name]} columns named {name!r}.")
            if count > 1:
                raise MixpipeError(f"dataset.columns, .label and .weight name {name!r} twice.")
        return fitted
