"""A user's own file as a dataset.

Every format is a `file.File`, which yields Arrow batches. A `survey` of them settles what each
`column` holds, and the `reader` turns them into rows: in memory, on disk, or on a worker.
"""

from mixpipe.datasets.table.dataset import Table

__all__ = ["Table"]
