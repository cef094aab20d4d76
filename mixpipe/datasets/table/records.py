"""JSON: a record on each line, or one list of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec import json

from mixpipe.core.errors import MixpipeError
from mixpipe.datasets.table.delimited import unpacked
from mixpipe.datasets.table.file import Declared, File, check_width, readable
from mixpipe.datasets.table.options import Options

Record = dict[str, Any]


class Records(File):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self.longest, kinds = max(2**24, options.allowance // 16), dict[tuple[str, type], None]()
        for records in self._records():
            kinds |= {(name, type(cell)): None for each in records for name, cell in each.items()}
            self.names = [*dict.fromkeys(name for name, _ in kinds)]
            check_width(path, len(self.names))
        if {kind for _, kind in kinds} <= {dict, list}:
            raise MixpipeError(f"{path} holds no records of cells. Save one record for each row.")
        for name in (name for name, kind in kinds if kind is float):
            self.declared[self.names.index(name)] = Declared(decimal=".")

    def _records(self) -> Iterator[list[Record]]:
        with readable(self.path, "JSON records"), unpacked(self.path) as file:
            while content := file.read(self.batch_bytes):
                content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
                read = file.read if content.startswith(b"[") else file.readline
                if len(rest := read(self.longest)) == self.longest:
                    raise MixpipeError(
                        f"{self.path} is too long for one list. Save it with a record on each line."
                    )
                found: Any = json.Decoder(Record | list[Record]).decode_lines(content + rest)
                yield found[0] if found and isinstance(found[0], list) else found

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        """As text, since a key's values may be of several types."""
        for records in self._records():
            columns = ([record.get(self.names[index]) for record in records] for index in indices)
            yield [pa.array([*map(_text, values)], pa.string()) for values in columns]


def _text(value: Any) -> Any:
    return value if value is None or type(value) is str else json.encode(value)
