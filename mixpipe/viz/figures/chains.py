"""A sampler's draws, in the order in which it made them."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.registry import register
from mixpipe.inference.table import MAX_R_HAT
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs
from mixpipe.viz.key import Key
from mixpipe.viz.panels import Panelled
from mixpipe.viz.sampled import is_sampled
from mixpipe.viz.style import INK, MUTED

MOST_POINTS = 1200  # In a line across all chains: about one for each pixel.
MOST_OVERLAID = 3
ALARM = "#bd1f01"


@register("visualisation", "chains")
@dataclass
class Chains(Panelled):
    """A sampler's draws in order, chain beside chain, with R-hat and effective sizes."""

    def suits(self, trace: Trace) -> bool:
        return is_sampled(trace)

    def draw(self, trace: Trace) -> Outputs:
        hint = "chains that have mixed look alike, and do not drift"
        count, key = trace.model.n_components, Key(trace.model)
        if in_lanes := count > MOST_OVERLAID:
            hint += "; each component has its own lane and scale"
        size = 9.5, min(max(1.45, 0.5 + 0.26 * count), 3.2)
        figure, placed = self.lay_out(trace, "The chains", hint, 1, size)
        for panel, axes in placed:
            draws = panel.draws(trace)
            if in_lanes:
                low, high = draws.min((1, 2), keepdims=True), draws.max((1, 2), keepdims=True)
                draws = panel.components[:, None, None] + 0.5 - (draws - low) / (high - low)
                panel.lanes(axes, key)
            _, n_chains, n_draws = draws.shape
            shown = np.arange(0, n_draws, -(-n_chains * n_draws // MOST_POINTS))
            for colour, chains in zip(key.colours[panel.components], draws, strict=True):
                x = np.arange(n_chains) + shown[:, None] / n_draws
                axes.plot(x, chains[:, shown].T, color=colour, lw=0.6, alpha=0.85)
            for border in range(1, n_chains):
                axes.axvline(border, color=INK, lw=0.8)
            axes.set(xlim=(0, n_chains), xticks=[])
            effective = np.fmin.reduce(panel.table["ess_bulk"])
            text = f"worst R-hat {panel.r_hat:.3f}, fewest effective draws {effective:,.0f}"
            ink = ALARM if panel.r_hat > MAX_R_HAT else MUTED
            axes.set_title(text, loc="right", y=1, size=9, color=ink)
            if axes is placed[-1][1]:
                names = [f"chain {chain}" for chain in range(n_chains)]
                axes.set_xticks(np.arange(n_chains) + 0.5, names, rotation=90 * (n_chains > 10))
                axes.tick_params(axis="x", length=0)
        if not in_lanes:
            key.legend(figure, filled=True)
        yield "chains", figure
