"""Arrow's own formats: Feather, Parquet, and a folder of Parquet files as one table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import dataset, parquet

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.table.file import File, check_width, readable
from mixpipe.datasets.table.options import Options

_LAKES = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
"""Their logs say which files and rows still count."""


class Feather(File):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        with readable(path, "Feather"), pa.ipc.open_file(pa.OSFile(str(path))) as file:
            self.names = [name.strip() for name in file.schema.names]
        check_width(path, len(self.names))

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        with readable(self.path, "Feather"), pa.ipc.open_file(pa.OSFile(str(self.path))) as file:
            batches = (file.get_batch(at).select(indices) for at in range(file.num_record_batches))
            yield from _joined(batches, self.batch_bytes)


class Parquet(File):
    n_rows: int
    portable = True

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self.n_rows, self.unpacked, schemas = 0, 1, []
        self.parts: list[tuple[Path, dict[str, str], list[int]]] = []
        """Each file, the columns that its folders' names give, and where its row groups start."""
        for name, keys in _discover(path) if path.is_dir() else [(path, {})]:
            with readable(name, "Parquet"), parquet.ParquetFile(name) as file:
                groups = [*map(file.metadata.row_group, range(file.num_row_groups))]
                own = file.schema_arrow.remove_metadata()
            schemas.append(
                pa.schema([*own, *((k, pa.string()) for k in keys if k not in own.names)])
            )
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise MixpipeError(
                    f"Only one of {self.parts[0][0]} and {name} has {listed(sorted(odd))}."
                )
            starts = [*accumulate((group.num_rows for group in groups), initial=self.n_rows)]
            self.parts.append((name.absolute(), keys, starts))
            self.n_rows = starts[-1]
            self.unpacked += sum(group.total_byte_size for group in groups)
        with readable(path, "Parquet"):
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        self.names = [name.strip() for name in self.schema.names]
        check_width(path, len(self.names))
        self.cuts = sorted({start for *_, starts in self.parts for start in starts} - {self.n_rows})

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        schema, (start, stop, _) = (
            pa.schema(map(self.schema.field, indices)),
            rows.indices(self.n_rows),
        )
        return _joined(self._batches(schema, start, stop), self.batch_bytes)

    def _batches(self, schema: pa.Schema, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        length = max(1, min(self.batch_rows, self.batch_bytes * self.n_rows // self.unpacked))
        # With a buffer, pages are read as they are needed and not a whole row group at once.
        buffer = max(2**12, 2**22 // len(schema))
        for name, keys, starts in self.parts:
            groups = [
                at
                for at, first in enumerate(starts[:-1])
                if first < stop and starts[at + 1] > start
            ]
            if not groups:
                continue
            with (
                readable(name, "Parquet"),
                parquet.ParquetFile(name, buffer_size=buffer, pre_buffer=False) as file,
            ):
                first = starts[groups[0]]
                for whole in file.iter_batches(length, groups, schema.names):
                    batch, first = whole[max(0, start - first) : stop - first], first + len(whole)
                    own = dict(zip(batch.schema.names, batch.columns, strict=True))
                    columns = [
                        own[k] if k in own else pa.repeat(keys[k], len(batch)) for k in schema.names
                    ]
                    yield pa.record_batch(columns, schema.names).cast(schema)
                    if first >= stop:
                        return


def _joined(batches: Iterable[pa.RecordBatch], n_bytes: int) -> Iterator[list[pa.Array]]:
    """Small files and row groups go together."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) > n_bytes / 2:
            yield [cells.combine_chunks() for cells in pa.Table.from_batches(waiting)]
            waiting, size = [], 0
    if waiting:
        yield [cells.combine_chunks() for cells in pa.Table.from_batches(waiting)]


def _discover(folder: Path) -> list[tuple[Path, dict[str, str]]]:
    """The files with their keys as written, part-2 before part-10."""
    for name, form in _LAKES.items():
        if (folder / name).is_dir():
            raise MixpipeError(
                f"{folder} is {form} table, whose files may hold deleted rows. "
                "Export its current rows as Parquet."
            )
    with readable(folder, "a folder of Parquet files"):
        found: Any = dataset.dataset(folder, format="parquet", partitioning="hive")
        keys = pa.schema((name, pa.string()) for name in found.partitioning.schema.names)
        hive = dataset.partitioning(keys, flavor="hive")
    if not found.files:
        raise MixpipeError(f"The folder {folder} holds no Parquet files (dataset.path).")
    files = sorted(found.files, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))
    inner = (Path(name).relative_to(folder).as_posix() for name in files)
    return [(folder / name, dataset.get_partition_keys(hive.parse(name))) for name in inner]
