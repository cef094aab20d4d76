"""Where a pass over the rows runs."""

from mixpipe.backends.block import assign_block, expect_block
from mixpipe.backends.cpu import CPU
from mixpipe.backends.dask import Dask
from mixpipe.backends.gpu import GPU
from mixpipe.backends.local import LocalRows
from mixpipe.backends.threads import Workers
from mixpipe.core.backend import Assignment, Backend

__all__ = [
    "CPU",
    "GPU",
    "Assignment",
    "Backend",
    "Dask",
    "LocalRows",
    "Workers",
    "assign_block",
    "expect_block",
]
