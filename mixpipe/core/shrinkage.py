"""Components that borrow strength from one another, by empirical Bayes (Efron and Morris 1973).

Each is given `a` imaginary rows from what they have in common. That costs `a` times its
Kullback-Leibler divergence from the common part, and being free to differ in P numbers costs
P / 2 * ln(1 + n / a), which is the Occam factor of n rows (MacKay 1992).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, TypeGuard

import numpy as np

from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Parameters, Share

Amount = Share | Literal["auto"]
_WHOLE = 1e4  # The odds for a shrinkage of 1. Longer ones magnify rounding in the penalty.


@dataclass
class Shrinking(ABC):
    """A family that EM fits by penalised likelihood, unless its `shrinkage` is 0."""

    shrinkage: Amount = field(default=0.0, kw_only=True)
    """How far a component of average size is drawn toward what all have in common, from 0 to 1.
    `auto` learns it from the data."""

    @abstractmethod
    def penalised(self, parameters: Parameters) -> tuple[Scorer, float]:
        """The scorer to fit with, and the penalty. `estimate` maximises what they leave."""

    @abstractmethod
    def occam_cost(self, parameters: Parameters, counts: Array) -> float:
        """What the log evidence loses to the parameters that the penalty does not charge for."""


def shrinks(family: Any) -> TypeGuard[Shrinking]:
    return isinstance(family, Shrinking) and family.shrinkage != 0


def strength(
    amount: Amount,
    divergence: Any,
    n_free: Any,
    n_rows: float,
    limits: tuple[float, float],
    spent: float = 0.0,
) -> tuple[Any, Any]:
    """The imaginary rows, and their whole cost. Under `auto` they are those that cost least.

    `spent` of them do not narrow the prior: a Wishart's first degrees of freedom go to its rank.
    """
    if amount == "auto":
        best = np.sqrt(n_rows * (n_rows / 4 + n_free / np.maximum(2 * divergence, 1e-200)))
        rows = np.maximum(np.minimum(best - n_rows / 2 + spent, limits[1]), limits[0])
    else:
        rows, spent = n_rows * amount / max(1 - amount, 1 / _WHOLE) + 0 * divergence, 0
    return rows, rows * divergence + n_free / 2 * np.log1p(n_rows / (rows - spent))


def share_drawn(imaginary_rows: float, n_rows: float) -> str:
    """The `shrinkage` that they amount to, as a percentage that is never all or nothing."""
    return f"{np.clip(imaginary_rows / (imaginary_rows + n_rows), 0.01, 0.99):.0%}"
