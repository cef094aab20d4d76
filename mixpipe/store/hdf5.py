"""Nested dicts as HDF5 files: dicts are groups, arrays are datasets, the rest are attributes."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import replacing
from mixpipe.store.releases import is_later

FORMAT_VERSION = 2
Tree = dict[str, Any]
_HEADER_BYTES = 512  # HDF5's user block, which its readers pass over.
_SIGNATURE = b"\x89HDF\r\n\x1a\n"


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
    with h5py.File(buffer, "w", libver=("v108", "v108"), userblock_size=_HEADER_BYTES) as file:
        fill(file, {"format_version": _version_of(tree), **tree})
    body = buffer.getbuffer()[_HEADER_BYTES:]
    with replacing(path) as written:
        written.writelines([_header(hashlib.sha256(body).hexdigest()), body])


def _version_of(tree: Tree) -> int:
    """The lowest that has all that the file holds."""
    plan, model = json.loads(tree.get("plan", "{}")), tree["model"]
    added = model.get("mixing"), tree.get("checkpoint", {}).get("position"), plan.get("weight_kind")
    families = filter(None, [plan.get("family"), json.loads(model.get("family", "{}"))])
    later = any(is_later(**each, plugins=[*model.get("plugins", ())]) for each in families)
    later = later or plan.get("criterion", "").endswith("evidence")
    return FORMAT_VERSION if later or any(each is not None for each in added) else 1


def _header(checksum: str) -> bytes:
    """HDF5's own checksums leave out its strings, so this one covers every byte."""
    return f"mixpipe sha256 {checksum}\n".encode().ljust(_HEADER_BYTES, b"\0")


def _is_intact(file: Any) -> bool:
    header = file.read(_HEADER_BYTES)
    if header.startswith(_SIGNATURE):  # 0.1.0 wrote no header.
        return True
    return header == _header(hashlib.file_digest(file, "sha256").hexdigest())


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
        # Both read one opening of the file, which a checkpoint may replace at any time.
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            version = file.attrs.get("format_version")
            if version is None or "model" not in file:
                raise MixpipeError(f"{path} is not a mixpipe model or trace.")
            if version > FORMAT_VERSION:
                raise MixpipeError(
                    f"{path} has format version {version}; upgrade mixpipe to read it."
                )
            raw.seek(0)
            if not _is_intact(raw):
                raise MixpipeError(f"{path} is damaged, or was edited: its checksum is wrong.")
            yield file
    except (OSError, KeyError, RuntimeError, OverflowError) as error:
        raise MixpipeError(f"{path} is damaged, or is not an HDF5 file: {error}") from None
