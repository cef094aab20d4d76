"""Parquet, NumPy and HDF5 files as grids of cells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.grid import Grid, Verbatim, check_width, choose_part

if TYPE_CHECKING:
    import pandas as pd

    from mixpipe.datasets.table import Table


def read_parquet(path: Path, options: Table, verbatim: Verbatim) -> Grid:
    from pyarrow import parquet

    with _readable(path, "Parquet"), parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        check_width(path, len(names))
        # Whole numbers beside missing cells stay whole, so that long identifiers keep their digits.
        cells = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return _grid(path, names, cells)


def read_numpy(path: Path, options: Table, verbatim: Verbatim) -> Grid:
    with _readable(path, "NumPy arrays (pickled objects are never loaded)"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _from_array(path, loaded)
        with loaded:
            return _from_arrays(path, loaded, options.sheet)


def read_hdf5(path: Path, options: Table, verbatim: Verbatim) -> Grid:
    import h5py

    with _readable(path, "HDF5"), h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        arrays = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        return _from_arrays(path, arrays, options.sheet and options.sheet.lstrip("/"))


@contextmanager
def _readable(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except MixpipeError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        reason = str(error).split(". ")[0]
        raise MixpipeError(f"Cannot read {path} as {form}: {reason}") from None


def _from_arrays(path: Path, arrays: Mapping[str, Any], wanted: str | None) -> Grid:
    """The array that is named, or the only one; or else vectors of one length, as columns."""
    import pandas as pd

    names = [choose_part(path, "array", list(arrays), wanted)] if wanted else list(arrays)
    if len(names) == 1:
        return _from_array(path, arrays[names[0]])
    check_width(path, len(names))
    shapes = {arrays[name].shape for name in names}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise MixpipeError(
            f"{path} holds {listed(names) or 'no arrays'}. Name the table with dataset.sheet."
        )
    return _grid(path, names, pd.DataFrame({name: _native(arrays[name]) for name in names}))


def _from_array(path: Path, array: Any) -> Grid:
    import pandas as pd

    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise MixpipeError(f"{path} holds an array of shape {array.shape}, not rows by columns.")
    check_width(path, len(fields) if fields else array.shape[-1] * (array.ndim - 1))
    cells = pd.DataFrame(_native(array))
    return _grid(path, list(fields or default_names(cells.shape[1])), cells)


def _native(array: Any) -> np.ndarray:
    """A copy in memory, in the byte order that pandas needs."""
    return np.array(array[...], dtype=array.dtype.newbyteorder("="))


def _grid(path: Path, names: list[str], cells: pd.DataFrame) -> Grid:
    import pandas as pd

    def text(value: object) -> str:
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

    columns = {
        place: column
        if column.dtype.kind in "iufb"
        else column.astype(object).map(text, na_action="ignore")
        for place, (_, column) in enumerate(cells.items())
    }
    return Grid(path, [name.strip() for name in names], pd.DataFrame(columns, copy=False))
