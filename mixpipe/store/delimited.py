"""Columns as lines of delimited text, formatted by Arrow on several threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from mixpipe.backends.threads import usable_cores
from mixpipe.core.types import Array

BLOCK_CELLS = 2**17
"""A block of about so many cells repays the calls made for it, and takes little memory."""
MOST_THREADS = 8


def write_blocks(file: BinaryIO, spell: Callable[[Any], Any], blocks: Iterable[Any]) -> None:
    """Each block's bytes in order, while the next few are spelt."""
    first = list(islice(rest := iter(blocks), 2))
    n_threads = min(usable_cores(), MOST_THREADS) if len(first) > 1 else 1
    waiting: deque[Future] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for block in chain(first, rest):
            waiting.append(pool.submit(spell, block))
            if len(waiting) > 2 * n_threads:
                file.write(waiting.popleft().result())
        file.writelines(lines.result() for lines in waiting)


def csv_lines(columns: Sequence[Any], separator: str = ",") -> Any:
    """From NumPy or Arrow arrays. If one text needs quotes, Arrow gives them to all."""
    import pyarrow as pa
    from pyarrow import csv

    arrays = [to_arrow(cells) if isinstance(cells, np.ndarray) else cells for cells in columns]
    marks = rf'["\r\n{separator}]'
    texts = (cells for cells in arrays if cells.type == pa.string())
    style = "needed" if any(_holds(cells, marks) for cells in texts) else "none"
    sink = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    csv.write_csv(pa.Table.from_arrays(arrays, [""] * len(arrays)), sink, options)
    return sink.getvalue()


def _holds(texts: Any, pattern: str) -> bool:
    import pyarrow as pa
    from pyarrow import compute

    joined = compute.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts.fill_null("")), "")
    return compute.match_substring_regex(joined, pattern)[0].as_py()


def to_arrow(numbers: Array) -> Any:
    """NaN is null. `pyarrow.array` would import pandas, which takes a quarter of a second."""
    import pyarrow as pa

    numbers = np.ascontiguousarray(numbers)
    filled = np.packbits(numbers == numbers, bitorder="little")
    buffers = [pa.py_buffer(filled), pa.py_buffer(numbers)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)
