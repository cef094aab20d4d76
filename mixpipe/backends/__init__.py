"""Where a pass over the rows runs."""

from mixpipe.backends.cpu import CPU
from mixpipe.backends.dask import Dask
from mixpipe.backends.gpu import GPU

__all__ = ["CPU", "GPU", "Dask"]
