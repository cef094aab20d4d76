"""Each column of counts under the fitted Poisson mixture."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy.special import pdtr

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.store.trace import Trace
from mixpipe.viz.bars import observed_shares, overlay, whole_edges
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.kinds import choose, count_parts
from mixpipe.viz.style import blank_figure, component_legend, label, literal

N_CHOSEN, PER_LINE = 9, 3


@register("visualisation", "counts")
@dataclass
class Counts(Visualisation):
    """The histogram of each Poisson column, with the components and their sum."""

    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    """By default, the nine in which the components differ most."""
    bins: Count = 50

    def suits(self, trace: Trace) -> bool:
        return bool(count_parts(trace))

    def draw(self, trace: Trace) -> Outputs:
        parts, fitted = count_parts(trace), trace.model.parameters
        sample = trace.sample.select(np.concatenate([part.indices for part in parts]))
        rates, weights = np.hstack([part.own(fitted)["rates"] for part in parts]), fitted["weights"]
        overall = (weights @ rates).clip(1e-300)
        merit = weights @ (rates - overall) ** 2 / overall
        chosen = choose(sample.columns, self.columns, merit, N_CHOSEN)
        n_lines = -(-len(chosen) // PER_LINE)
        width = -(-len(chosen) // n_lines)
        figure = blank_figure((max(7, 1.2 + 3.3 * width), max(4.4, 0.6 + 2.6 * n_lines)))
        title = "The counts and the mixture"
        if len(chosen) < len(sample.columns):
            title += f", in {len(chosen)} of {len(sample.columns):,} columns"
        figure.suptitle(title, size=13)
        for panel, place in enumerate(chosen):
            column = sample.select([place])
            edges = whole_edges(column.dense(), self.bins)
            # A bar may span several counts, so the curves take the same sums.
            below = np.where(edges < 0, 0, pdtr(np.floor(edges).clip(0), rates[:, place, None]))
            own = weights[:, None] * np.diff(below) / np.diff(edges)
            axes = figure.add_subplot(n_lines, width, panel + 1)
            label(axes, literal(column.columns[0], 30), "" if panel % width else "probability")
            centres, curves = (edges[1:] + edges[:-1]) / 2, np.vstack([own.sum(axis=0), own])
            lines = overlay(axes, edges, observed_shares(column, edges), centres, curves, True)
            axes.locator_params(axis="x", nbins=8 if width == 1 else 5)
        component_legend(figure, [*map(str, range(len(weights)))], first={"mixture": lines[0]})
        yield "counts", figure
