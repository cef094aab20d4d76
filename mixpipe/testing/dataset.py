"""What every dataset must do."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any

import numpy as np

from mixpipe.core.data import Data, Dataset
from mixpipe.core.scans import checksum, distinct_values
from mixpipe.core.source import Source
from mixpipe.testing.contracts import enforce, require


def check_dataset(dataset: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check a dataset, but for the contracts named in `skip`. It is loaded three times."""
    enforce(dataset, (well_formed, repeatable), dataset, skip)


def well_formed(dataset: Dataset) -> None:
    data = dataset.load()
    require(isinstance(data, Data), f"`load` must return a Data, not a {type(data).__name__}.")
    require(
        data.dense(slice(1)).dtype.kind in "biuf",
        "Rows must be numbers; text is codes with `levels`.",
    )
    infinite = data.source.fold(lambda _, piece: bool(np.isinf(piece.rows).any()), max)
    require(not infinite, "A cell is infinite.")
    size = len(data.columns)
    require(len(set(data.columns)) == size, "Two columns have the same name.")
    for name, words in data.levels.items():
        codes = distinct_values(data.source, np.flatnonzero(np.equal(data.columns, name)).tolist())
        require(
            bool(codes) and np.isin(codes, range(len(words))).all(),
            f"`levels` has {name!r}, which must be a column of codes from 0 to {len(words) - 1}.",
        )
    require(
        data.image_shape is None or np.prod(data.image_shape) == size,
        f"`image_shape` is {data.image_shape}, but a row has {size} cells.",
    )
    for name, shape in (("originals", data.rows.shape), ("extent", (size, 2))):
        value = getattr(data, name)
        require(value is None or np.shape(value) == shape, f"`{name}` must have shape {shape}.")


def repeatable(dataset: Dataset) -> None:
    first, second = deepcopy(_hashed(dataset.load())), _hashed(dataset.load())
    for name in (field.name for field in fields(Data)):
        require(
            _same(getattr(first, name), getattr(second, name)),
            f"Resuming a run needs the same data again, but two loads differ in `{name}`.",
        )


def _hashed(data: Data) -> Data:
    """Rows that are kept elsewhere are known by their checksum."""
    if not isinstance(data.rows, Source):
        return data
    return replace(data, rows=np.full((1, len(data.columns)), checksum(data.rows)))


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if hasattr(first, "toarray"):
        return all(
            _same(getattr(first, k), getattr(second, k)) for k in ("data", "indices", "indptr")
        )
    first, second = np.asarray(first), np.asarray(second)
    return first.shape == second.shape and bool(
        ((first == second) | ((first != first) & (second != second))).all()
    )
