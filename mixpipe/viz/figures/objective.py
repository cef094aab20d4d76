"""The objective at each iteration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.sampled import is_sampled, mixing_note
from mixpipe.viz.style import FAINT, INK, MUTED, caption, colours, iteration_axis, label, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@register("visualisation", "objective")
@dataclass
class Objective(Visualisation):
    """The log-likelihood or ELBO at each iteration, with the search's moves."""

    def draw(self, trace: Trace) -> Outputs:
        yield (
            "objective",
            self._of_draws(trace) if is_sampled(trace) else self._of_iterations(trace),
        )

    def _of_draws(self, trace: Trace) -> Figure:
        iterations, values = trace.history
        name = trace.objective_name
        figure, axes = new_figure(f"The {name} of the draws", y_label=name)
        caption(
            axes, f"the mean over the chains, which should wander about a level{mixing_note(trace)}"
        )
        # The history is densest at its start, which would look like a wider spread there.
        even = np.unique(np.searchsorted(iterations, np.linspace(0, iterations[-1], 1000)))
        _curve(axes, iterations[even], values[even], (), width=0.7)
        if burn_in := trace.config.get("algorithm", {}).get("burn_in"):
            axes.axvspan(0, burn_in, color=FAINT, zorder=0, label="burn-in")
            figure.legend(loc="outside lower center", frameon=False, fontsize=9)
        return figure

    def _of_iterations(self, trace: Trace) -> Figure:
        iterations, values = trace.history
        name = trace.objective_name
        figure, axes = new_figure(f"The {name} during the fit", y_label=name)
        caption(axes, f"{values[-1]:,.2f} at iteration {iterations[-1]:,}")
        _curve(axes, iterations, values, trace.moves)
        if trace.moves:
            figure.legend(
                *axes.get_legend_handles_labels(),
                loc="outside lower center",
                ncols=4,
                frameon=False,
                fontsize=9,
            )
        if np.ptp(values) < 0.01:  # A start at the optimum must look flat.
            axes.set_ylim(values[-1] - 0.5, values[-1] + 0.5)
        # An early gain flattens all that follows, and leaves the room to show it magnified.
        start = int(np.argmax(values >= values.max() - 0.05 * np.ptp(values)))
        early = iterations[start] - iterations[0] < 0.2 * np.ptp(iterations)
        if start and early and len(values) - start > 2 and values[start:].min() == values[start]:
            inset = label(axes.inset_axes((0.46, 0.14, 0.52, 0.58)))
            _curve(inset, iterations[start:], values[start:], trace.moves)
            inset.set_title(f"from iteration {iterations[start]:,}", y=1, size=9, color=MUTED)
            inset.set_xlabel("")
            inset.locator_params(nbins=4)
            inset.tick_params(labelsize=8)
            axes.grid(False)
        return figure


def _curve(
    axes: Axes, iterations: Array, values: Array, moves: Sequence[tuple[int, str]], width: float = 2
) -> None:
    marker = "o" if len(values) <= 40 else ""
    axes.plot(iterations, values, color=colours(1)[0], lw=width, marker=marker, ms=4, clip_on=False)
    kinds = dict.fromkeys(name for _, name in moves)
    for kind, shape, colour in zip(kinds, cycle("D^sv"), colours(len(kinds) + 1)[1:]):
        at = [iteration for iteration, name in moves if name == kind and iteration >= iterations[0]]
        style: dict[str, Any] = {"color": colour, "mec": INK, "mew": 0.7, "ms": 7, "clip_on": False}
        if at:  # An empty line that is not clipped would upset the layout.
            axes.plot(at, np.interp(at, iterations, values), shape, label=kind, **style)
    iteration_axis(axes, iterations)
    axes.yaxis.set_major_formatter("{x:,.12g}")
    axes.grid(axis="y", color=FAINT)
