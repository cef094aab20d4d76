"""The pass on this machine's cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mixpipe.backends.local import LocalRows, block_length, sparse_block_length
from mixpipe.backends.threads import Workers, single_threaded_blas
from mixpipe.core.backend import Backend
from mixpipe.core.data import Data
from mixpipe.core.registry import register
from mixpipe.core.source import InMemory
from mixpipe.core.specification import Specification
from mixpipe.core.types import Count


@register("backend", "cpu")
@dataclass
class CPU(Backend):
    """All cores of this machine. The result does not depend on how many there are."""

    threads: Count | None = None
    block_rows: Count | None = None

    @contextmanager
    def open(self, data: Data, family: Specification, n_components: int) -> Iterator[LocalRows]:
        if data.source.row_cells < data.source.shape[1]:
            size = self.block_rows or sparse_block_length(data.source, n_components)
        else:
            size = self.block_rows or block_length(data.n_rows, family, n_components)
        workers = Workers(self.threads)
        with single_threaded_blas():
            try:
                yield LocalRows(data.source, data.total_weight, family, size, workers)
            except SystemError as error:  # What Ctrl-C becomes if it lands as a kernel returns.
                raise _interruption(error) or error from None


def for_one_pass(backend: Backend, data: Data) -> Backend:
    """Sending rows to a cluster or a device takes longer than passing over them here."""
    return CPU() if backend.remote and isinstance(data.source, InMemory) else backend


def _interruption(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__
    return error
