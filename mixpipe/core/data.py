"""The rows to be fitted, and what is known about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters

UNKNOWN_CLASS = "(unknown)"
"""The label of a row whose class is not known. The metrics leave such rows out."""
Levels = dict[str, tuple[str, ...]]


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(count))


@dataclass(frozen=True, eq=False)
class Data:
    """What a dataset plugin returns. Only `rows` is required."""

    rows: Any
    """N x D numbers of any dtype: an array, or a SciPy CSR matrix. NaN is a missing cell."""
    columns: tuple[str, ...] = ()
    labels: Array | None = None
    """Known classes (numbers or text), used to judge a fit and never to make it."""
    weights: Array | None = None
    """How many times each row counts."""
    image_shape: tuple[int, int] | None = None
    """Height and width, where each row is a picture."""
    originals: Array | None = None
    """N x D grey levels from 0 to 255, where the rows are binarised pictures."""
    truth: Parameters | None = None
    """The Gaussian `weights`, `means` and `covariances` that generated the rows."""
    extent: Array | None = None
    """D x 2 limits of the region that figures show; by default, that of the rows."""
    levels: Levels = field(default_factory=dict)
    """For each column of text, by name, the words that its codes 0, 1, ... stand for."""
    reading: tuple[str, ...] = ()
    """Lines that tell the user what was read: each column's kind, and what was left out."""

    def __post_init__(self) -> None:
        if len(getattr(self.rows, "shape", ())) != 2:
            raise MixpipeError("The data must be a two-dimensional array: rows by columns.")
        if 0 in self.rows.shape:
            raise MixpipeError(f"The data has no {'columns' if self.n_rows else 'rows'}.")
        names = tuple(map(str, self.columns)) or default_names(self.rows.shape[1])
        object.__setattr__(self, "columns", names)
        if len(names) != self.rows.shape[1]:
            raise MixpipeError(f"There are {len(names)} names for {self.rows.shape[1]} columns.")
        for name in ("labels", "weights"):
            if (values := getattr(self, name)) is not None and np.shape(values) != (self.n_rows,):
                raise MixpipeError(f"The {name} have shape {np.shape(values)}, not one per row.")
        if self.weights is not None:
            self._check_weights(self.weights)

    @staticmethod
    def _check_weights(weights: Array) -> None:
        for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
            raise MixpipeError(
                f"Row {row + 1} has weight {weights[row]:g}; weights must be finite and at least 0."
            )
        if not weights.any():
            raise MixpipeError("All row weights are zero.")

    @property
    def has_names(self) -> bool:
        return self.columns != default_names(len(self.columns))

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def total_weight(self) -> float:
        return float(self.n_rows if self.weights is None else self.weights.sum())

    @property
    def one_row(self) -> float:
        """The weight of one row's worth of data."""
        if self.weights is None:
            return 1.0
        return min(1.0, self.total_weight / np.count_nonzero(self.weights))

    def dense(self, selection: slice | Array = slice(None)) -> Array:
        """Some rows as an array, in their own dtype."""
        rows = self.rows[selection]
        return rows.toarray() if hasattr(rows, "toarray") else rows

    def blocks(self, weighted_only: bool = False) -> Iterator[tuple[int, Array]]:
        """All rows, a few megabytes at a time, each lot with the number of its first row."""
        step = max(1, 2**18 // len(self.columns))
        for start in range(0, self.n_rows, step):
            rows = self.dense(slice(start, start + step))
            if weighted_only and self.weights is not None:
                rows = rows[self.weights[start : start + step] > 0]
            yield start, rows

    def take(self, selection: slice | Array) -> Self:
        """Some rows, with all that belongs to them."""
        per_row = {name: getattr(self, name) for name in ("labels", "weights", "originals")}
        taken = {name: values[selection] for name, values in per_row.items() if values is not None}
        return replace(self, rows=self.dense(selection), **taken)

    def thin(self, limit: int, seed: int = 0) -> Self:
        """At most `limit` rows of positive weight, chosen at random and kept in order."""
        if self.weights is None and self.n_rows <= limit:
            return self.take(slice(None))
        if self.weights is None:
            rng = np.random.default_rng(seed)
            return self.take(np.sort(rng.choice(self.n_rows, limit, replace=False)))
        if np.count_nonzero(self.weights) <= limit:
            return self.take(np.flatnonzero(self.weights))
        # Priority sampling: heavy rows are certain, and each light one stands for others like it.
        priorities = self.weights / (1 - np.random.default_rng(seed).random(self.n_rows))
        bar = np.partition(priorities, -limit - 1)[-limit - 1]
        chosen = np.flatnonzero(priorities > bar)
        weights = np.maximum(self.weights[chosen], bar) / max(bar, 1)
        return replace(self.take(chosen), weights=weights)

    def select(self, places: Sequence[int] | Array) -> "Data":
        """Some columns."""
        columns = tuple(self.columns[place] for place in places)
        levels = {name: self.levels[name] for name in columns if name in self.levels}
        return Data(self.rows[:, places], columns, weights=self.weights, levels=levels)

    def values_in(self, place: int) -> Array:
        """The distinct values of one column, over all rows of positive weight."""
        cells = self.select([place]).dense()[:, 0]
        values = np.unique(cells if self.weights is None else cells[self.weights > 0]).astype(float)
        return values[~np.isnan(values)]

    def spans(self, places: Array) -> Array:
        """The largest less the smallest value of some columns, over all rows; NaN if none."""
        ends = [f.reduce(rows[:, places]) for _, rows in self.blocks() for f in (np.fmin, np.fmax)]
        return np.fmax.reduce(ends, dtype=float) - np.fmin.reduce(ends, dtype=float)

    def row_weights(self) -> Array:
        return np.ones(self.n_rows) if self.weights is None else self.weights.astype(float)

    def mean_and_variance(self) -> tuple[Array, Array]:
        """Those of each column's observed cells. For samples: it copies the rows."""
        rows, weights = self.dense().astype(float), self.row_weights()
        origin = np.nan_to_num(np.fmin.reduce(rows))  # From one of its values, a constant is exact.
        seen = rows == rows
        totals = np.maximum(weights @ seen, 1e-300)
        rows = np.where(seen, rows - origin, 0)
        mean = weights @ rows / totals
        return origin + mean, weights @ ((rows - mean) * seen) ** 2 / totals

    def filled(self) -> Array:
        """The rows with each missing cell at its column's mean: for starts and figures only."""
        rows = self.dense()
        return (
            np.where(rows == rows, rows, self.mean_and_variance()[0])
            if (rows != rows).any()
            else rows
        )

    def standardised(self) -> Array:
        mean, variance = self.mean_and_variance()
        return (self.filled() - mean) / np.sqrt(np.where(variance > 0, variance, 1))

    def distinct(self) -> "Data":
        """Each distinct row once, weighted, in an order that ignores their order and units."""
        rows = self.dense()
        low, high = np.fmin.reduce(rows).astype(float), np.fmax.reduce(rows).astype(float)
        spans = np.where(high > low, high - low, 1)
        direction = np.random.default_rng(0).normal(size=len(low)) / spans
        offsets = (np.subtract(block, low, order="C") for _, block in self.blocks())
        # fmax turns a missing cell into a value below all the others.
        keys = [
            np.einsum("nd,d->n", np.fmax(each, -spans / np.e, out=each), direction)
            for each in offsets
        ]
        order = np.argsort(np.concatenate(keys), kind="stable")
        rows = rows[order]
        differs = (rows[1:] != rows[:-1]) & ((rows[1:] == rows[1:]) | (rows[:-1] == rows[:-1]))
        firsts = np.flatnonzero(np.r_[True, differs.any(axis=1)])
        weights = np.add.reduceat(self.row_weights()[order], firsts)
        return Data(rows[firsts], self.columns, weights=weights, levels=self.levels)

    def sample(self) -> Self:
        """Enough rows to judge the data's scale and to start from."""
        return self.thin(max(1000, min(5000, 2_000_000 // len(self.columns))))


class Dataset(Protocol):
    """A dataset plugin: a class whose arguments are its options."""

    def load(self) -> Data: ...
