"""What every dataset must do."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import fields

import numpy as np

from mixpipe.core.data import Data, Dataset
from mixpipe.core.scans import checksum, distinct_values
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
    first, second = deepcopy(_contents(dataset.load())), _contents(dataset.load())
    for name in first:
        try:
            np.testing.assert_equal(first[name], second[name])
        except AssertionError:
            require(False, f"Resuming needs the same data again, but two loads differ in `{name}`.")


def _contents(data: Data) -> dict[str, object]:
    own = {field.name: getattr(data, field.name) for field in fields(Data)}
    return own | {"rows": checksum(data.source)}
