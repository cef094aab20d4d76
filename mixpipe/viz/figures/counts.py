"""Each column of counts under the fitted mixture."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.inference.marginals import bin_probabilities
from mixpipe.inference.profiles import most_telling, profiles_of
from mixpipe.store.trace import Trace
from mixpipe.viz.bars import overlay, whole_edges
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.columns import table_parts
from mixpipe.viz.key import Key
from mixpipe.viz.style import blank_figure, label, literal
from mixpipe.viz.surface import all_weights, noise_densities

N_CHOSEN, PER_LINE = 9, 3


@register("visualisation", "counts")
@dataclass
class Counts(Visualisation):
    """The histogram of each column of counts, with the components and their sum."""

    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    """By default, the nine in which the components differ most."""
    bins: Count = 50

    def suits(self, trace: Trace) -> bool:
        return bool(table_parts(trace, "count"))

    def draw(self, trace: Trace) -> Outputs:
        model, key = trace.model, Key(trace.model)
        profiles = profiles_of(table_parts(trace, "count"), model.parameters)
        chosen = most_telling(profiles, N_CHOSEN, self.columns)
        n_lines = -(-len(chosen) // PER_LINE)
        width = -(-len(chosen) // n_lines)
        figure = blank_figure((max(7, 1.2 + 3.3 * width), max(4.4, 0.6 + 2.6 * n_lines)))
        title = "The counts and the mixture"
        if len(chosen) < len(profiles):
            title += f", in {len(chosen)} of {len(profiles):,} columns"
        figure.suptitle(title, size=13)
        for panel, profile in enumerate(chosen):
            column = trace.sample.select([profile.index])
            edges = whole_edges(column.dense(), self.bins)
            centres = (edges[1:] + edges[:-1]) / 2
            # A bar may span several counts, so the curves take the same sums.
            own = bin_probabilities(profile.part, model.parameters, profile.position, edges)
            noise = noise_densities(model.family, [profile.index], centres[:, None])
            terms = all_weights(model.parameters)[:, None] * np.vstack(
                [own / np.diff(edges), noise]
            )
            axes = figure.add_subplot(n_lines, width, panel + 1)
            label(axes, literal(profile.column, 30), "" if panel % width else "probability")
            lines = overlay(axes, key, edges, column, centres, terms, discrete=True)
            axes.locator_params(axis="x", nbins=8 if width == 1 else 5)
        key.legend(figure, first={"mixture": lines[0]})
        yield "counts", figure
