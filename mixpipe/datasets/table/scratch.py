"""Temporary files that have no name, so that nothing is left however the process ends."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.download import cache_folder
from mixpipe.datasets.table.stored import FileArray

if TYPE_CHECKING:
    import pandas as pd


class Scratch:
    """Bytes that are appended, then mapped. The file lasts as long as this object."""

    def __init__(self, folder: str | None) -> None:
        # Not the system's temporary folder, which is often kept in memory.
        self.folder = Path(folder).expanduser() if folder else cache_folder()
        self.size = 0
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.file = TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def __getattr__(self, name: str) -> Any:
        """To NumPy, it is the file."""
        return getattr(object.__getattribute__(self, "file"), name)

    def append(self, content: Any) -> None:
        rest = memoryview(content).cast("B")
        self.size += len(rest)
        with self._writing():
            while rest:
                rest = rest[self.file.write(rest) :]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MixpipeError(
                f"Cannot write a temporary copy of the rows in {self.folder}: {error.strerror}. "
                "Set dataset.scratch to a folder with room for it."
            ) from None


class Spool:
    """Chunks of cells as they were parsed, to be read again without parsing."""

    def __init__(self, folder: str | None) -> None:
        self.scratch = Scratch(folder)
        self.parts: list[tuple[FileArray, pd.RangeIndex]] = []

    def add(self, cells: pd.DataFrame) -> None:
        import pandas as pd
        import pyarrow as pa

        columns = [  # Arrow has no type for what else pandas may hold, such as very long integers.
            pa.array(column.astype("string") if column.dtype == object else column)
            for _, column in cells.items()
        ]
        table, sink = pa.table(columns, list(map(str, cells))), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        content, first = sink.getvalue(), self.parts[-1][1].stop if self.parts else 0
        part = FileArray(self.scratch, np.dtype(np.uint8), (len(content),), self.scratch.size)
        self.parts.append((part, pd.RangeIndex(first, first + len(cells))))
        self.scratch.append(content)

    def chunks(self, indices: Sequence[int]) -> Iterator[pd.DataFrame]:
        import pyarrow as pa

        for part, rows in self.parts:
            table = pa.ipc.open_stream(pa.py_buffer(part.mapped())).read_all().select(indices)
            cells = table.to_pandas(split_blocks=True, use_threads=False)
            yield cells.set_axis(indices, axis=1).set_axis(rows)
