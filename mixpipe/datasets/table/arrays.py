"""NumPy and HDF5 files as tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.table.file import File, check_width, choose_part, readable
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.stored import FileArray, Scratch

_PLAIN = [np.dtype(name) for name in ("f8", "f4", "i8", "i4", "i2", "i1", "u4", "u2", "u1")]
Openers = dict[str, Callable[[], Any]]
"""By name, each gives an array, or else what has one `mapped` anew for each read."""


class Arrays(File):
    """The array that is named, or the only one; or else vectors of one length, as columns."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        is_numpy = path.suffix.lower() in (".npy", ".npz")
        self.form = "NumPy arrays (pickled objects are never loaded)" if is_numpy else "HDF5"
        with readable(path, self.form):
            found = _numpy(path.absolute(), options) if is_numpy else _hdf5(path.absolute())
            wanted = options.sheet and options.sheet.lstrip("/")
            keys = [choose_part(path, "array", [*found], wanted)] if wanted else [*found]
            check_width(path, len(keys))
            self.arrays = [found[key]() for key in keys]
        shapes = {array.shape for array in self.arrays}
        if len(shapes) != 1 or (keys[1:] and len(*shapes) != 1):
            holds = listed(found) or "no arrays"
            raise MixpipeError(f"{path} holds {holds}. Name the table with dataset.sheet.")
        first, (shape,) = self.arrays[0], shapes
        if len(shape) not in ((1,) if first.dtype.names else (1, 2)):
            raise MixpipeError(f"{path} holds an array of shape {shape}, not rows by columns.")
        check_width(path, width := len(first.dtype.names or ()) or (*shape, 1)[1])
        self.names = keys if keys[1:] else [*(first.dtype.names or default_names(width))]
        self.n_rows, self.portable = shape[0], path.suffix.lower() != ".npz"
        if isinstance(first, FileArray) and len(shape) == 2 and first.dtype in _PLAIN:
            self.plain = first

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        start, stop, _ = rows.indices(self.arrays[0].shape[0])
        for first in range(start, stop, self.batch_rows):
            run = slice(first, min(first + self.batch_rows, stop))
            with readable(self.path, self.form):
                if self.arrays[1:]:
                    columns = [_part(self.arrays[index], run) for index in indices]
                elif (part := _part(self.arrays[0], run)).dtype.names:
                    columns = [part[self.names[index]] for index in indices]
                else:
                    columns = [*part.reshape(len(part), -1).T[list(indices)]]
                cells = [*map(_arrow, columns)]
            yield cells


def _part(array: Any, rows: slice) -> np.ndarray:
    return (array if isinstance(array, np.ndarray) else array.mapped())[rows]


def _arrow(cells: np.ndarray) -> pa.Array:
    own = np.float32 if cells.dtype == np.float16 else cells.dtype.newbyteorder("=")
    return pa.array(np.array(cells, own), from_pandas=cells.dtype.kind != "f")


def _numpy(path: Path, options: Options) -> Openers:
    def located(file: Any, place: Any) -> FileArray:
        is_old = npy.read_magic(file) == (1, 0)
        shape, fortran, dtype = (
            npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        )(file)
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        return FileArray(
            place, dtype, shape, file.tell() * (place is path), "F" if fortran else "C"
        )

    def unpacked(name: str) -> Any:
        """An archive cannot be read from the middle."""
        with ZipFile(path) as archive, archive.open(name) as member:
            if 2 * sum(each.file_size for each in archive.infolist()) <= options.allowance:
                return npy.read_array(member)
            array = located(member, Scratch(options.scratch))
            while content := member.read(2**22):
                array.file.append(content)
            return array

    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return {path.stem: partial(lambda array: array, located(file, path))}
        return {
            name.removesuffix(".npy"): partial(unpacked, name) for name in ZipFile(file).namelist()
        }


class _Dataset(NamedTuple):
    path: Path
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    def mapped(self) -> Any:
        import h5py

        return h5py.File(self.path, "r", locking=False)[self.name]


def _hdf5(path: Path) -> Openers:
    import h5py

    def located(name: str) -> FileArray | _Dataset:
        array = file[name]
        offset = array.id.get_offset() if array.id.get_storage_size() else None  # If in one piece.
        if (
            offset
            and array.dtype in _PLAIN
            and array.id.get_type() == h5py.h5t.py_create(array.dtype)
        ):
            return FileArray(path, array.dtype, array.shape, offset)
        return _Dataset(path, name, array.dtype, array.shape)

    file, names = h5py.File(path, "r", locking=False), list[str]()
    file.visit(names.append)
    return {name: partial(located, name) for name in names if isinstance(file[name], h5py.Dataset)}
