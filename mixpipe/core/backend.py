"""The backend interface: where the rows live, and where a pass over them runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from mixpipe.core.data import Data
from mixpipe.core.family import Family
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array


class Assignment(NamedTuple):
    """Where a run of rows belongs."""

    rows: slice
    log_density: Array
    responsibilities: Array
    """B x K."""


class Rows(Protocol):
    """Data that a backend has checked, encoded and made ready for many passes."""

    total_weight: float

    def expect(
        self, scorer: Scorer, log_weights: Array, key: int | None = None
    ) -> tuple[Array, float]:
        """One pass: the statistics under the responsibilities, and the total log-density.

        M x K `log_weights` carry M models at once. With a `key`, each row is drawn to one
        component of each model, by random numbers that depend on the key and the row alone.
        """

    def assign(self, scorer: Scorer, log_weights: Array) -> Iterator[Assignment]:
        """One pass that yields each row's result, in order and a block at a time."""

    def tally(self, responsibilities: Callable[[slice], Array]) -> Array:
        """The statistics under K x B responsibilities that are given for each run of rows."""


class Backend(Protocol):
    def open(self, data: Data, family: Family, n_components: int) -> AbstractContextManager[Rows]:
        """`n_components` only guides how the work is divided; a pass may carry any number."""
