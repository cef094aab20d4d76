"""The rows to be fitted, and what is known about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add, iadd
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mixpipe.core import scans, sparse
from mixpipe.core.errors import MixpipeError, listed, require_two_axes
from mixpipe.core.missing import is_ordinary
from mixpipe.core.source import InMemory, Piece, Source, Work, runs
from mixpipe.core.types import Array, Parameters

UNKNOWN_CLASS = "(unknown)"
"""The label of a row whose class is not known. The metrics leave such rows out."""
Levels = dict[str, tuple[str, ...]]


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(count))


class Weighting(NamedTuple):
    """What a fit took the rows' weights for."""

    kind: str
    """`counts` or `sampling`."""
    unit: float = 1.0
    """The given weight that is the evidence of one row. The weights were divided by it."""
    doubtful: bool = False
    """Whether the kind is a guess, and the other would give another answer."""


class ColumnNote(NamedTuple):
    """What a file shows of a column besides its values."""

    title: str = ""
    unit: str = ""
    missing: Sequence[str] = ()
    """The codes that it declares missing."""
    decimal: str = ""
    """A comma, if that is its decimal mark."""


@dataclass(frozen=True, eq=False)
class Data:
    """What a dataset plugin returns. Only `rows` is required."""

    rows: Any
    """N x D numbers of any dtype: an array, a SciPy CSR matrix, or a `Source`, which brings its
    own labels and weights. NaN is a missing cell."""
    columns: tuple[str, ...] = ()
    labels: Array | None = None
    """Known classes (numbers or text), used to judge a fit and never to make it."""
    weights: Array | None = None
    """How many times each row counts, or its sampling weight."""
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
    column_notes: dict[str, ColumnNote] = field(default_factory=dict)
    skipped: Array | None = None
    """The ascending indices, among a file's rows, of the empty ones that `rows` leaves out."""
    known: Array | None = None
    """Classes that rows are held to. The last column then has each row's index among them, or
    NaN where its class is not known."""
    covariates: tuple[int, ...] = ()
    """The columns that predict the component. A fit sets them from its plan."""
    weighting: Weighting | None = None
    """A fit sets this too, where the rows have weights."""

    def __post_init__(self) -> None:
        require_two_axes(len(getattr(self.rows, "shape", ())))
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
            self._weighing  # noqa: B018  (Checks them.)

    @cached_property
    def source(self) -> Source:
        if isinstance(self.rows, Source):
            return self.rows
        if self.labels is None:
            return InMemory(Piece(self.rows, self.weights))
        classes, codes = np.unique(self.labels, return_inverse=True)
        return InMemory(Piece(self.rows, self.weights, codes), classes)

    @cached_property
    def _weighing(self) -> tuple[float, int]:
        """The total weight, and how many rows have some."""
        if self.weights is not None:
            total, count = scans.weigh(0, Piece(None, self.weights))
        elif isinstance(self.rows, Source) and self.rows.weighted:
            total, count = self.rows.fold(scans.weigh, add)
        else:
            total = count = self.n_rows
        if not count:
            raise MixpipeError("All row weights are zero.")
        return float(total), int(count)

    @property
    def has_names(self) -> bool:
        return self.own_columns != default_names(len(self.own_columns))

    @property
    def own_columns(self) -> tuple[str, ...]:
        """Those that a model is given: all but that of the known classes."""
        return self.columns if self.known is None else self.columns[:-1]

    def without_known(self) -> "Data":
        """Of rows in memory."""
        if self.known is None:
            return self
        return replace(self, rows=self.rows[:, :-1], columns=self.own_columns, known=None)

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def total_weight(self) -> float:
        return self._weighing[0]

    @property
    def n_counted(self) -> int:
        """How many rows have a positive weight."""
        return self._weighing[1]

    @property
    def one_row(self) -> float:
        """The weight of one row's worth of data."""
        return min(1.0, self.total_weight / self.n_counted)

    @property
    def heaviest(self) -> float:
        """The greatest weight."""
        return self.source.fold(_greatest_weight, max) if self.source.weighted else 1.0

    @property
    def has_sampling_weights(self) -> bool:
        return self.weighting is not None and self.weighting.kind == "sampling"

    @property
    def design_effect(self) -> float:
        """How many rows it takes to give the evidence of one."""
        return self.n_counted / self.total_weight if self.has_sampling_weights else 1.0

    def scaled(self, weighting: Weighting) -> "Data":
        """With the weights in its unit."""
        divisor = weighting.unit / (self.weighting.unit if self.weighting else 1.0)
        data = self if divisor == 1 else self.reweighted(partial(_divide_weights, divisor))
        scaled = replace(data, weighting=weighting)
        vars(scaled).update(n_empty=self.n_empty, _observed=None, _weighing=data._weighing)
        return scaled

    def reweighted(self, change: Work[Piece]) -> "Data":
        """With other weights, and all else as it is."""
        if isinstance(self.rows, Source):
            return replace(self, rows=self.source.changed(change))
        found = self.source.fold(lambda at, piece: [change(at, piece).weights], iadd)
        return replace(self, weights=np.concatenate(found))

    def without_empty_rows(self) -> "Data":
        """Rows that lack a covariate, or every other cell, are no evidence: they get weight 0."""
        return self._observed or self

    def without_incomplete_rows(self, required: tuple[int, ...]) -> "Data":
        """The same, where a row is no evidence unless it has all of these columns."""
        n_empty = self.source.fold(lambda _, piece: int(piece.lacks(required).sum()), add)
        if n_empty == self.n_rows:
            names = listed(self.columns[index] for index in required)
            raise MixpipeError(f"No row has all of {names}.")
        if not n_empty:
            return self
        complete = self.reweighted(partial(_weigh_nothing_if, Piece.lacks, required))
        vars(complete).update(n_empty=n_empty, _observed=None)
        return complete

    @cached_property
    def n_empty(self) -> int:
        return self.source.count_empty(self.covariates)

    @cached_property
    def _observed(self) -> "Data | None":
        if self.n_empty in (0, self.n_rows):  # With no cell at all, the family says so.
            return None
        observed = self.reweighted(partial(_weigh_nothing_if, Piece.empty, self.covariates))
        vars(observed).update(n_empty=self.n_empty, _observed=None)
        return observed

    def dense(self, selection: slice | Array = slice(None)) -> Array:
        """Some rows as an array, in their own dtype."""
        return sparse.as_dense(self._piece(selection).rows)

    def _piece(self, selection: slice | Array) -> Piece:
        if not isinstance(self.rows, Source):
            return Piece(self.rows, self.weights, self.labels).at(selection)
        if isinstance(selection, slice):
            selection = np.arange(*selection.indices(self.n_rows))
        indices, order = np.unique(selection, return_inverse=True)
        piece, classes = self.rows.take(indices).at(order), self.rows.classes
        return piece if classes is None else piece._replace(labels=classes[piece.labels])

    def take(self, selection: slice | Array) -> Self:
        """Some rows, in memory and with all that belongs to them."""
        originals = None if self.originals is None else self.originals[selection]
        return replace(self, **self._piece(selection)._asdict(), originals=originals, skipped=None)

    def thin(self, limit: int, seed: int = 0) -> Self:
        """At most `limit` rows of positive weight, chosen at random and kept in order.

        Every known class is well represented, by rows that weigh the less for it.
        """
        boosts = self._boosts if self.known is not None and self.n_rows > limit else np.ones(1)
        if self.weights is None and not getattr(self.rows, "weighted", False) and boosts.max() == 1:
            if self.n_rows <= limit:
                return self.take(slice(None))
            rng = np.random.default_rng(seed)
            return self.take(np.sort(rng.choice(self.n_rows, limit, replace=False)))
        if self.weights is not None and self.n_counted <= limit:
            return self.take(np.flatnonzero(self.weights))
        boost = partial(_boost, boosts)
        indices, bar = scans.priority_sample(self.source, limit, seed, boost)
        taken = self.take(indices)
        weights = np.maximum(taken.row_weights(), bar / boost(taken.rows))
        return replace(taken, weights=weights / max(bar, 1))

    @cached_property
    def class_weights(self) -> Array:
        assert self.known is not None
        return scans.class_weights(self.source, len(self.known))

    @property
    def _boosts(self) -> Array:
        """For each known class, and last for the other rows: the classes get half of a sample."""
        weights = self.class_weights
        wanted = self.total_weight / (2 * len(weights))
        return np.append(wanted / np.where(weights > 0, np.minimum(weights, wanted), wanted), 1)

    def changed(self, change: Work[Piece], columns: tuple[str, ...]) -> "Data":
        """These rows with other columns or weights, made only as they are read."""
        source = self.source.changed(change)
        rows, weights, _ = source.piece if isinstance(source, InMemory) else Piece(source)
        levels = {name: self.levels[name] for name in columns if name in self.levels}
        return Data(rows, columns, weights=weights, levels=levels)

    def select(self, indices: Sequence[int] | Array) -> "Data":
        """Some columns."""
        columns = tuple(self.columns[index] for index in indices)
        return self.changed(lambda _, piece: piece._replace(rows=piece.rows[:, indices]), columns)

    def row_weights(self) -> Array:
        """For rows in memory, such as a sample's; so are the methods from here to `distinct`."""
        return np.ones(self.n_rows) if self.weights is None else self.weights.astype(float)

    def mean_and_variance(self) -> tuple[Array, Array]:
        """Those of each column's observed cells."""
        if sparse.is_sparse(self.rows):
            return sparse.mean_and_variance(self.rows, self.row_weights())
        rows, weights = self.dense().astype(float, copy=False), self.row_weights()
        # From one of its own values, a constant is exact.
        if is_ordinary(rows):
            offsets, shares = rows - rows[0], weights / weights.sum()
            offsets -= (mean := shares @ offsets)
            return rows[0] + mean, shares @ np.square(offsets, out=offsets)
        origin = np.nan_to_num(np.fmin.reduce(rows))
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
        rows = self.rows if sparse.is_sparse(self.rows) else self.dense()
        order, firsts = sparse.distinct(rows) if sparse.is_sparse(rows) else _distinct(rows)
        weights = np.add.reduceat(self.row_weights()[order], firsts)
        return Data(
            rows[order[firsts]], self.columns, weights=weights, levels=self.levels, known=self.known
        )

    def sample(self) -> Self:
        """Enough rows to judge the data's scale and to start from."""
        return self if self._sample is None else self._sample

    @cached_property
    def _sample(self) -> Self | None:
        limit = max(1000, min(5000, 2_000_000 // sparse.cells_per_row(self.rows)))
        is_one = isinstance(self.rows, np.ndarray) and self.weights is None and self.n_rows <= limit
        return None if is_one else self.thin(limit)

    def few(self, count: int) -> Array:
        """About so many rows of the sample, from all over it."""
        rows = self.sample().rows
        return sparse.as_dense(rows[:: max(1, rows.shape[0] // count)])


def _distinct(rows: Array) -> tuple[Array, Array]:
    """An order that puts equal rows together, and where each run of them begins."""
    low, high = np.fmin.reduce(rows).astype(float), np.fmax.reduce(rows).astype(float)
    spans = np.where(high > low, high - low, 1)
    direction = np.random.default_rng(0).normal(size=len(low)) / spans
    cuts = runs(len(rows), max(1, 2**18 // len(low)))
    offsets = (np.subtract(rows[run], low, order="C") for run in cuts)
    # fmax turns a missing cell into a value below all the others.
    keys = [
        np.einsum("nd,d->n", np.fmax(each, -spans / np.e, out=each), direction) for each in offsets
    ]
    order = np.argsort(np.concatenate(keys), kind="stable")
    rows = rows[order]
    differs = (rows[1:] != rows[:-1]) & ((rows[1:] == rows[1:]) | (rows[:-1] == rows[:-1]))
    return order, np.flatnonzero(np.r_[True, differs.any(axis=1)])


def _boost(boosts: Array, rows: Array) -> Array | float:
    if len(boosts) == 1:
        return 1.0
    return boosts[np.nan_to_num(rows[:, -1].astype(float), nan=-1).astype(int)]


def _greatest_weight(_: int, piece: Piece) -> float:
    return 1.0 if piece.weights is None else float(piece.weights.max())


def _divide_weights(divisor: float, _: int, piece: Piece) -> Piece:
    weights = np.ones(piece.rows.shape[0]) if piece.weights is None else piece.weights
    return piece._replace(weights=np.divide(weights, divisor, dtype=float))


def _weigh_nothing_if(
    test: Callable[[Piece, tuple[int, ...]], Array], indices: tuple[int, ...], _: int, piece: Piece
) -> Piece:
    weights = 1.0 if piece.weights is None else piece.weights
    return piece._replace(weights=np.where(test(piece, indices), 0.0, weights))


class Dataset(Protocol):
    """A dataset plugin: a class whose arguments are its options.

    It may also have:
    - `locate()`, which a distributed backend's run calls in place of `load`, to return rows as a
      portable `Source` that the workers read for themselves;
    - `including(columns)`, which returns the dataset with these columns among those it loads;
    - `only(columns)`, which returns it without the other columns, since a formula ignores them;
    - `reusable = True`, if a sweep's jobs with the same options may share one load.
    """

    def load(self) -> Data: ...
