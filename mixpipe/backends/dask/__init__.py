"""The pass on a dask.distributed cluster. Dask is imported only when one is used."""

from mixpipe.backends.dask.backend import Dask

__all__ = ["Dask"]
