"""Nested dicts as HDF5 files: dicts are groups, arrays are datasets, the rest are attributes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import write_atomically

FORMAT_VERSION = 1
Tree = dict[str, Any]


def write_tree(path: Path, tree: Tree) -> None:
    """The file is built in memory, because HDF5 does not survive a crash or a full disk."""
    import h5py

    def fill(group: h5py.Group, tree: Tree) -> None:
        for name, value in tree.items():
            if isinstance(value, dict):
                fill(group.create_group(name, track_order=True), value)
            elif isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
                group[name] = value.astype(str).astype(h5py.string_dtype())
            elif isinstance(value, np.ndarray):
                group[name] = value
            elif value is not None:
                group.attrs[name] = value

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        fill(file, {"format_version": FORMAT_VERSION, **tree})
    write_atomically(path, buffer.getvalue())


def read_tree(path: Path) -> Tree:
    import h5py

    def read(node: Any) -> Any:
        if isinstance(node, h5py.Group):
            return _attributes(node) | {name: read(child) for name, child in node.items()}
        return node.asstr()[...].astype(str) if h5py.check_string_dtype(node.dtype) else node[...]

    with _opened(path) as file:
        return read(file)


def read_attributes(path: Path) -> Tree:
    """The root's single values, without the arrays."""
    with _opened(path) as file:
        return _attributes(file)


def _attributes(group: Any) -> Tree:
    return {name: np.asarray(value).item() for name, value in group.attrs.items()}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    if not path.is_file():
        raise MixpipeError(f"{path} does not exist.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = file.attrs.get("format_version")
            if version is None or "model" not in file:
                raise MixpipeError(f"{path} is not a mixpipe model or trace.")
            if version > FORMAT_VERSION:
                raise MixpipeError(
                    f"{path} has format version {version}; upgrade mixpipe to read it."
                )
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise MixpipeError(f"{path} is damaged, or is not an HDF5 file: {error}") from None
