"""A user's own file as a dataset.

`dataset` holds the options and picks a reader: `delimited`, `workbook`, `parquet` or `arrays`.
Each gives a `grid` of cells. `column` tells what each column holds, `choosing` which are fitted,
and `encoding` makes rows of them. `streaming` does the same a chunk at a time.
"""

from mixpipe.datasets.table.dataset import Table

__all__ = ["Table"]
