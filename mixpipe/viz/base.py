"""What a visualisation plugin is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from mixpipe.store.trace import Trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mixpipe.core.types import Array
    from mixpipe.viz.animation import Animation

Drawing: TypeAlias = "Figure | Animation | Array"
Outputs: TypeAlias = Iterable[tuple[str, Drawing]]


class Visualisation(ABC):
    """A visualisation plugin: a class whose arguments are its options."""

    def suits(self, trace: Trace) -> bool:
        """Whether this run has what the figure shows."""
        return True

    @abstractmethod
    def draw(self, trace: Trace) -> Outputs:
        """Yield `(name, drawing)`: a figure, an `Animation` or a 2-D array. Write no files."""
