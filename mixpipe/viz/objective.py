"""The objective at each iteration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mixpipe.core.registry import register
from mixpipe.core.types import Whole
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.style import (
    FAINT,
    caption,
    colours,
    iteration_axis,
    new_figure,
)

if TYPE_CHECKING:
    from mixpipe.store.trace import Trace


@register("visualisation", "objective")
@dataclass
class Objective(Visualisation):
    """The log-likelihood or ELBO at each iteration."""

    skip: Whole = 0
    """Early values to leave out, where their climb dwarfs the rest."""

    def draw(self, trace: Trace) -> Outputs:
        iterations, values = (series[min(self.skip, len(series) - 1) :] for series in trace.history)
        name = trace.objective_name
        figure, axes = new_figure(f"The {name} during the fit", y_label=name)
        caption(axes, f"{values[-1]:,.2f} at iteration {iterations[-1]:,}")
        marker = "o" if len(values) <= 40 else ""
        axes.plot(iterations, values, color=colours(1)[0], lw=2, marker=marker, ms=4, clip_on=False)
        iteration_axis(axes, iterations)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 9))
        axes.grid(axis="y", color=FAINT)
        yield "objective", figure
