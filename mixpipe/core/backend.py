"""The backend interface: where the rows live, and where a pass over them runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.scorer import Scorer
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array

Detail = Literal["components", "log_density", "responsibilities"]
"""The last of those fields of an `Assignment` that is needed. Later ones may be left empty."""


class Assignment(NamedTuple):
    """Where a run of rows belongs."""

    rows: slice
    components: Array
    """The likeliest of each row; -1 for noise."""
    log_density: Array
    responsibilities: Array
    """B x K, and a last column for any noise."""
    weights: Array | None = None
    labels: Array | None = None
    """As in the rows' `Piece`."""

    def total(self, values: Array) -> float:
        """The weighted sum of a value for each row."""
        return float(values.sum() if self.weights is None else self.weights @ values)

    @property
    def entropy(self) -> float:
        """Of the classification: minus the log-probability of the likeliest components."""
        return -self.total(np.log(self.responsibilities.max(axis=1)))


class Rows(Protocol):
    """Data that a backend has opened."""

    total_weight: float

    def prepare(self) -> None:
        """Check every cell now, and make ready for many passes. Otherwise a pass checks them."""

    def expect(
        self, scorer: Scorer, log_weights: Array, key: int | None = None
    ) -> tuple[Array, float]:
        """One pass: the statistics under the responsibilities, and the total log-density.

        M x K `log_weights` carry M models at once. With a `key`, each row is drawn to one
        component of each model, by random numbers that depend on the key and the row alone.
        """

    def assign(
        self, scorer: Scorer, log_weights: Array, detail: Detail = "responsibilities"
    ) -> Iterator[Assignment]:
        """One pass that yields each row's result, in order and a block at a time."""


class Backend(ABC):
    remote: ClassVar[bool] = False
    """Whether rows have to be sent to it, which a single pass does not repay."""
    distributed: ClassVar[bool] = False
    """Whether its workers can read a portable `Source` for themselves."""

    def hosting(self, data: Data) -> AbstractContextManager[Data]:
        """The same data, kept where the passes will run for as long as a fit may open it."""
        return nullcontext(data)

    @abstractmethod
    def open(
        self, data: Data, family: Specification, n_components: int
    ) -> AbstractContextManager[Rows]:
        """`n_components` only guides how the work is divided; a pass may carry any number."""
