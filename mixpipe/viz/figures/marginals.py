"""The distribution of each parameter's draws."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs
from mixpipe.viz.key import Key
from mixpipe.viz.panels import Panelled
from mixpipe.viz.sampled import is_sampled

N_BINS = 120


@register("visualisation", "marginals")
@dataclass
class Marginals(Panelled):
    """Each parameter's distribution over a sampler's draws or the bootstrap's refits."""

    def suits(self, trace: Trace) -> bool:
        return trace.draws is not None and trace.posterior is not None

    def draw(self, trace: Trace) -> Outputs:
        title, hint = "Bootstrap distributions", "each scaled to its own peak"
        if is_sampled(trace):
            title, hint = "Posterior marginals", f"{hint}; shaded: all draws; lines: single chains"
        count, key = trace.model.n_components, Key(trace.model)
        figure, placed = self.lay_out(trace, title, hint, 3, (3.5, min(1.4 + 0.3 * count, 6)))
        for panel, axes in placed:
            for component, chains in zip(panel.components, panel.draws(trace), strict=True):
                grid, heights = densities(chains)
                base, colour = component + 0.45, key.colours[component]
                ridges = base - 0.9 * heights / heights.max()
                axes.fill_between(grid, base, ridges.mean(axis=0), color=colour, alpha=0.3, lw=0)
                axes.plot(grid, ridges.T, color=colour, lw=0.9)
            panel.lanes(axes, key)
        yield "marginals", figure


def densities(chains: Array) -> tuple[Array, Array]:
    """A grid and each chain's smoothed histogram, reflected at 0 and 1 if those bound it."""
    from scipy.ndimage import gaussian_filter1d

    low, first, third, high = np.percentile(chains, [0.1, 25, 75, 99.9])
    width = (
        0.9 * min(chains.std(), (third - first) / 1.34) * chains.shape[1] ** -0.2
    )  # Silverman's.
    floor, ceiling = 0 if low >= 0 else -np.inf, 1 if low >= 0 and high <= 1 else np.inf
    span = max(low - 3 * width, floor), min(high + 3 * width, ceiling)
    edges = np.histogram_bin_edges(chains, N_BINS, span)
    step = edges[1] - edges[0]
    counts = np.array([np.histogram(chain, edges)[0] for chain in chains])
    heights = gaussian_filter1d(counts / (step * chains.shape[1]), max(1, width / step), axis=1)
    return edges[:-1] + step / 2, heights
