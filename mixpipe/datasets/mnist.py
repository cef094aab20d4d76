"""MNIST, from a local folder or downloaded once."""

import gzip
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.datasets.handwriting import Handwriting

SHA256 = {
    "train-images-idx3-ubyte": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
"""Checksums of the gzipped files."""


@register("dataset", "mnist")
@dataclass
class MNIST(Handwriting):
    """Binarised 28 x 28 digits, read from the folder `root` or downloaded once."""

    split: Literal["train", "test"] = "train"
    root: str | None = None
    mirrors: tuple[str, ...] = (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    )

    def read(self) -> tuple[Array, Array]:
        prefix = "train" if self.split == "train" else "t10k"
        images = read_idx(self._file(f"{prefix}-images-idx3-ubyte"), n_axes=3)
        labels = read_idx(self._file(f"{prefix}-labels-idx1-ubyte"), n_axes=1)
        if len(images) != len(labels):
            raise MixpipeError(f"{self.root} holds {len(images)} images but {len(labels)} labels.")
        return images, labels

    def _file(self, name: str) -> Path:
        if self.root is None:
            from mixpipe.datasets.download import fetch

            return fetch(f"{name}.gz", SHA256[name], self.mirrors, folder="mnist")
        root = Path(self.root).expanduser()
        for path in (root / f"{name}.gz", root / name):
            if path.is_file():
                return path
        raise MixpipeError(f"dataset.root={self.root} does not hold {name}.gz.")


def read_idx(path: Path, n_axes: int) -> Array:
    """An IDX file of unsigned bytes: a type code, the big-endian shape, then the values."""
    damaged = MixpipeError(f"{path} is damaged, or is not an MNIST file.")
    header = struct.Struct(f">{1 + n_axes}I")
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        code, *shape = header.unpack_from(content)
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error):
        raise damaged from None
    if code != 0x800 + n_axes or len(content) != header.size + math.prod(shape):
        raise damaged
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(shape)
