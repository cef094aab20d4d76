"""What the families of counts have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from mixpipe.core import sparse
from mixpipe.core.types import Array, Parameters
from mixpipe.families.zero_inflation import ZeroInflatable

SUPPORT = "whole numbers from 0 to 2^53"
FLOOR = 1e-10  # The least mean, so that a count in a column of zeros gets a finite score.
_LOG_FACTORIALS = gammaln(np.arange(4096) + 1)  # Twenty times as fast as computing them.


def are_counts(cells: Array) -> Array:
    return (cells >= 0) & (cells <= np.float64(2**53)) & (cells == np.floor(cells))


def log_factorials(cells: Array) -> Array:
    if cells.max(initial=0) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS.take(cells.astype(np.intp), mode="clip")
    return gammaln(cells + 1)


def hellinger_coordinates(rows: Any) -> Array:
    """The roots of each row's proportions, so that a long document is like a short one."""
    rows = sparse.zero_filled(rows.astype(float, copy=False))
    proportions = sparse.scaled(rows, 1 / sparse.row_sums(rows).clip(1))
    return sparse.principal_coordinates(sparse.mapped(np.sqrt, proportions))


@dataclass
class Counts(ZeroInflatable):
    """Independent within a component, and with h(x) = 1 / x!."""

    support, is_discrete = SUPPORT, True

    def supports(self, rows: Array) -> Array:
        return are_counts(rows)

    def log_base(self, rows: Array) -> Array:
        return -log_factorials(rows)

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        return np.zeros(len(statistics), bool)  # No probability is infinite.
