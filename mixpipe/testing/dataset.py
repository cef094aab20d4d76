"""What every dataset must do."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

import numpy as np

from mixpipe.core.data import Data, Dataset
from mixpipe.testing.contracts import enforce, require


def check_dataset(dataset: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check a dataset, but for the contracts named in `skip`. It is loaded three times."""
    enforce(dataset, (well_formed, repeatable), dataset, skip)


def well_formed(dataset: Dataset) -> None:
    data = dataset.load()
    require(isinstance(data, Data), f"`load` must return a Data, not a {type(data).__name__}.")
    require(data.rows.dtype.kind in "biuf", "Rows must be numbers; text is codes with `levels`.")
    require(not any(np.isinf(rows).any() for _, rows in data.blocks()), "A cell is infinite.")
    size = len(data.columns)
    require(len(set(data.columns)) == size, "Two columns have the same name.")
    for name, words in data.levels.items():
        require(
            name in data.columns
            and np.isin(data.values_in(data.columns.index(name)), range(len(words))).all(),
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
    first, second = deepcopy(dataset.load()), dataset.load()
    for name, value in vars(first).items():
        require(
            _same(value, getattr(second, name)),
            f"Resuming a run needs the same data again, but two loads differ in `{name}`.",
        )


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
