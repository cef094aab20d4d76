"""A reader skips a file's empty rows. Users still count them, so our row numbers do too."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mixpipe.core.errors import RowError
from mixpipe.core.types import Array


def in_file(indices: Array, skipped: Array | None) -> Array:
    """The indices among all of a file's rows, from those among the rows that were kept."""
    if skipped is None:
        return indices
    return indices + np.searchsorted(skipped - np.arange(len(skipped)), indices, side="right")


@contextmanager
def numbered_as_in_file(skipped: Array | None) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        before, row, after = error.args
        raise RowError(before, int(in_file(row, skipped)), after) from None
