"""NumPy and HDF5 files as tables."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.table.file import File, check_width, choose_part, readable
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.stored import FileArray, Scratch

_NUMPY = "NumPy arrays (pickled objects are never loaded)"
_PLAIN = [np.dtype(name) for name in ("f8", "f4", "i8", "i4", "i2", "i1", "u4", "u2", "u1")]


class Arrays(File):
    """The array that is named, or the only one; or else vectors of one length, as columns."""

    n_rows: int

    def __init__(self, path: Path, batch_bytes: int, wanted: str | None) -> None:
        super().__init__(path, batch_bytes)
        self.file, wanted = path.absolute(), wanted and wanted.lstrip("/")
        with self._opened() as arrays:
            names = self._contents(arrays)
            self.keys = [choose_part(path, "array", names, wanted)] if wanted else names
            check_width(path, len(self.keys))
            shapes = {arrays[key].shape for key in self.keys}
            if len(shapes) != 1 or (self.keys[1:] and len(*shapes) != 1):
                raise MixpipeError(
                    f"{path} holds {listed(names) or 'no arrays'}. "
                    "Name the table with dataset.sheet."
                )
            array = arrays[self.keys[0]]
            self.names = self.keys if self.keys[1:] else _names(path, array)
            self.n_rows = len(array)
            if array.ndim == 2 and array.dtype in _PLAIN:
                self.plain = self._plain(array)

    @abstractmethod
    def _opened(self) -> AbstractContextManager[Mapping[str, Any]]: ...

    def _contents(self, arrays: Any) -> list[str]:
        return list(arrays)

    @abstractmethod
    def _plain(self, array: Any) -> FileArray | None: ...

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        start, stop, _ = rows.indices(self.n_rows)
        for first in range(start, stop, self.batch_rows):
            run = slice(first, min(first + self.batch_rows, stop))
            with self._opened() as arrays:  # Anew, so that no mapped page stays resident.
                if self.keys[1:]:
                    columns = [arrays[self.keys[index]][run] for index in indices]
                elif (part := arrays[self.keys[0]][run]).dtype.names:
                    columns = [part[self.names[index]] for index in indices]
                else:
                    columns = part.reshape(len(part), -1).T[list(indices)]
                cells = [*map(_arrow, columns)]
            yield cells


class Npy(Arrays):
    @contextmanager
    def _opened(self) -> Iterator[Mapping[str, Any]]:
        with readable(self.path, _NUMPY):
            yield {self.path.stem: npy.open_memmap(self.file, "r")}

    def _plain(self, array: Any) -> FileArray | None:
        order: Any = "C" if array.flags.c_contiguous else "F"
        return FileArray(self.file, array.dtype, array.shape, array.offset, order)


class Npz(Arrays):
    """An archive cannot be read from the middle, so an array is unpacked when it is first used."""

    def __init__(self, path: Path, batch_bytes: int, options: Options, allowed: float) -> None:
        self.scratch, self.allowed = options.scratch, allowed
        self.unpacked: dict[str, FileArray | np.ndarray] = {}
        super().__init__(path, batch_bytes, options.sheet)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with readable(self.path, _NUMPY):
            yield self

    def _contents(self, arrays: Any) -> list[str]:
        with ZipFile(self.file) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self.unpacked:
            with ZipFile(self.file) as archive:
                size = sum(member.file_size for member in archive.infolist())
                name = key if key in archive.namelist() else f"{key}.npy"
                with archive.open(name) as member:
                    small = 2 * size <= self.allowed
                    self.unpacked[key] = npy.read_array(member) if small else self._unpack(member)
        array = self.unpacked[key]
        return array.mapped() if isinstance(array, FileArray) else array

    def _unpack(self, member: Any) -> FileArray:
        old = npy.read_magic(member) == (1, 0)
        header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = header(member)
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        copy = Scratch(self.scratch)
        while content := member.read(2**22):
            copy.append(content)
        return FileArray(copy, dtype, shape, 0, "F" if fortran else "C")

    def _plain(self, array: Any) -> FileArray | None:
        array = self.unpacked[self.keys[0]]
        return array if isinstance(array, FileArray) else None


class Hdf5(Arrays):
    @contextmanager
    def _opened(self) -> Iterator[Mapping[str, Any]]:
        import h5py

        with readable(self.path, "HDF5"), h5py.File(self.file, "r", locking=False) as file:
            yield file

    def _contents(self, arrays: Any) -> list[str]:
        import h5py

        names: list[str] = []
        arrays.visit(names.append)
        return [name for name in names if isinstance(arrays[name], h5py.Dataset)]

    def _plain(self, array: Any) -> FileArray | None:
        from h5py import h5t

        offset = array.id.get_offset()  # None unless it is stored in one piece.
        if offset is None or not array.id.get_storage_size():
            return None
        usual = array.id.get_type() == h5t.py_create(array.dtype)
        return FileArray(self.file, array.dtype, array.shape, offset) if usual else None


def _names(path: Path, array: Any) -> list[str]:
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise MixpipeError(f"{path} holds an array of shape {array.shape}, not rows by columns.")
    check_width(path, width := len(fields) if fields else (*array.shape, 1)[1])
    return list(fields or default_names(width))


def _arrow(cells: np.ndarray) -> pa.Array:
    own = np.float32 if cells.dtype == np.float16 else cells.dtype.newbyteorder("=")
    return pa.array(np.array(cells, own), from_pandas=cells.dtype.kind != "f")
