"""A user's own cells, in the types in which each kind of output keeps them unchanged."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute as pc

from mixpipe.datasets.table.file import Batch, File
from mixpipe.datasets.table.sheet import Sheet

# Not 007 or a long identifier, which would lose digits as numbers.
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_NUMBER = _WHOLE + r"([{}]\d{1,17})?([eE][-+]\d\d?)?"


def copier(file: File, output: Path, decimal: str) -> Callable[[Batch], list[Any]]:
    """A text file has no types, so its plain numbers become numbers where the output has them."""
    form, number = output.suffix.lower(), _NUMBER.replace("{}", decimal)
    if form == ".xlsx" and (originals := getattr(file, "originals", None)):
        return lambda batch: [list(cells[: len(batch.rows)]) for cells in originals]
    if form == ".xlsx" and isinstance(file, Sheet):

        def typed(text: str | None) -> Any:
            return float(text.replace(",", ".")) if text and re.fullmatch(number, text) else text

        return lambda batch: [[*map(typed, cells.to_pylist())] for cells in batch.cells.values()]
    types = _number_types(file, number) if form == ".parquet" and isinstance(file, Sheet) else {}
    return lambda batch: [
        pc.replace_substring(cells, ",", ".").cast(types[index]) if index in types else cells
        for index, cells in batch.cells.items()
    ]


def _number_types(file: File, number: str) -> dict[int, pa.DataType]:
    indices, patterns = range(len(file.names)), {pa.int64(): _WHOLE, pa.float64(): number}
    fitting = {index: [*patterns] for index in indices}
    for batch in file.batches(indices):
        for index, cells in batch.cells.items():
            fitting[index] = [
                kind
                for kind in fitting[index] * (cells.type == pa.string())
                if not pc.match_substring_regex(cells, f"^{patterns[kind]}$").false_count
            ]
    return {index: kinds[0] for index, kinds in fitting.items() if kinds}
