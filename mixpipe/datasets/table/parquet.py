"""A Parquet file, or a folder of them, as one table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.datasets.table.chunked import Typed, readable
from mixpipe.datasets.table.grid import check_width

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Part(NamedTuple):
    file: Path
    keys: dict[str, Any]
    """The columns that the names of its folders give."""
    starts: list[int]
    """The first row of each row group in the whole table, and the end of the last."""


class Parquet(Typed):
    def __init__(self, path: Path) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        self.path, self.n_rows = path, 0
        self.parts: list[Part] = []
        self.unpacked, schemas = 0, []
        files, keys = _discover(path) if path.is_dir() else ([(path, {})], [])
        for name, values in files:
            with readable(name, "Parquet"), parquet.ParquetFile(name) as file:
                groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
                schemas.append(file.schema_arrow.remove_metadata())
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise MixpipeError(
                    f"Only one of {files[0][0]} and {name} has {listed(sorted(odd))}."
                )
            starts = list(accumulate((group.num_rows for group in groups), initial=self.n_rows))
            self.parts.append(Part(name.absolute(), values, starts))
            self.n_rows = starts[-1]
            self.unpacked += sum(group.total_byte_size for group in groups)
        self.schema = schemas[0]
        if path.is_dir():
            with readable(path, "Parquet"):
                own = pa.unify_schemas(schemas, promote_options="permissive")
            self.schema = pa.schema([*own, *(key for key in keys if key.name not in own.names)])
        self.names = self.schema.names
        check_width(path, len(self.names))
        self.cuts = sorted({start for part in self.parts for start in part.starts} - {self.n_rows})

    def row_bytes(self, as_text: bool) -> float:
        """Texts may be much longer than in the first rows."""
        return max(super().row_bytes(as_text), 4 * self.unpacked / self.n_rows)

    def _frames(self, rows: slice, indices: Sequence[int], length: int) -> Iterator[pd.DataFrame]:

        waiting: list[pa.Table] = []  # Small files and row groups are joined.
        for part in self.parts:
            with readable(part.file, "Parquet"):
                for table in self._tables(part, rows, indices, length):
                    if sum(map(len, waiting)) + len(table) > length:
                        yield _frame(waiting)
                    waiting.append(table)
        if waiting:
            yield _frame(waiting)

    def _tables(
        self, part: Part, rows: slice, indices: Sequence[int], length: int
    ) -> Iterator[pa.Table]:
        import pyarrow as pa
        from pyarrow import parquet

        if part.starts[-1] <= rows.start or part.starts[0] >= rows.stop:
            return
        fields = [self.schema.field(index) for index in indices]
        by_name = len(set(self.names)) == len(self.names)
        wanted = [field.name for field in fields] if by_name else None
        # With a buffer, pages are read as they are needed and not a whole row group at once.
        buffer = max(2**12, 2**22 // len(indices))
        with parquet.ParquetFile(part.file, buffer_size=buffer, pre_buffer=False) as file:
            for group, first in enumerate(part.starts[:-1]):
                if part.starts[group + 1] <= rows.start or first >= rows.stop:
                    continue
                for batch in file.iter_batches(length, [group], wanted, use_threads=False):
                    start, stop = max(rows.start - first, 0), rows.stop - first
                    first += len(batch)
                    if start < len(batch):
                        count, own = min(stop, len(batch)) - start, set(batch.schema.names)
                        columns = [
                            batch[field.name if by_name else index].slice(start, count)
                            if field.name in own
                            else pa.repeat(pa.scalar(part.keys.get(field.name), field.type), count)
                            for index, field in zip(indices, fields, strict=True)
                        ]
                        typed = [c.cast(f.type) for c, f in zip(columns, fields, strict=True)]
                        yield pa.table(typed, list(map(str, indices)))
                    if first >= rows.stop:
                        break


def _frame(waiting: list[pa.Table]) -> pd.DataFrame:
    """Empties the list."""
    import pyarrow as pa

    table = pa.concat_tables(waiting)
    waiting.clear()
    # Whole numbers beside missing cells stay whole, so that long identifiers keep their digits.
    return table.to_pandas(integer_object_nulls=True, split_blocks=True, use_threads=False)


def _discover(folder: Path) -> tuple[list[tuple[Path, dict[str, Any]]], list[pa.Field]]:
    """The files with their keys, part-2 before part-10, and the keys' types."""
    from pyarrow import dataset

    with readable(folder, "a folder of Parquet files"):
        found = dataset.dataset(folder, format="parquet", partitioning="hive")
        files = [
            (Path(part.path), dataset.get_partition_keys(part.partition_expression))
            for part in found.get_fragments()
        ]
    if not files:
        raise MixpipeError(f"The folder {folder} holds no Parquet files (dataset.path).")

    def natural(file: tuple[Path, Any]) -> list[Any]:
        runs = re.split(r"(\d+)", file[0].as_posix())
        return [int(run) if index % 2 else run for index, run in enumerate(runs)]

    return sorted(files, key=natural), list(found.schema)
