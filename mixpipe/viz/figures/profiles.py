"""How each component answers each item."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.items import Item, items_of
from mixpipe.viz.kinds import choose, item_parts
from mixpipe.viz.style import INK, MUTED, blank_figure, caption, colours, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


PITCH = 1.55
"""From one component's bars to the next one's, where a certain answer has length 1."""
MOST_NAMED = 100


@register("visualisation", "profiles")
@dataclass
class Profiles(Visualisation):
    """Each component's probability for each level of the categorical and binary columns."""

    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    """By default, as many as fit in `lines` of those in which the components differ most."""
    lines: Count = 60

    def suits(self, trace: Trace) -> bool:
        return bool(item_parts(trace))

    def draw(self, trace: Trace) -> Outputs:
        items, weights = items_of(trace), trace.model.parameters["weights"]
        merit = np.array([item.information for item in items])
        sizes = np.array([len(item.levels) for item in items])[np.argsort(-merit, kind="stable")]
        most = max(1, int((sizes.cumsum() <= self.lines).sum()))
        chosen = choose([item.name for item in items], self.columns, merit, most)
        title = "Each component's profile"
        if self.columns is None and len(chosen) < len(items):
            title += f": the {len(chosen)} most telling of {len(items):,} items"
            yield "profiles_overview", _overview(items)
        yield "profiles", _bars([items[place] for place in chosen], weights, title)


def _bars(items: list[Item], weights: Array, title: str) -> Figure:
    from matplotlib.collections import PolyCollection

    chances, count = np.hstack([item.chances for item in items]), len(weights)
    sizes = np.array([len(item.levels) for item in items])
    y = np.arange(sizes.sum()) + 0.5 * np.repeat(np.arange(len(items)), sizes)
    firsts, roomy = y[sizes.cumsum() - sizes], count <= 10
    figure = blank_figure((np.clip(3.2 + 1.4 * count, 7, 16), 1.9 + 0.17 * (y[-1] + 1)))
    figure.suptitle(title, size=13)
    axes = figure.add_subplot(xlim=(-0.03, PITCH * count), ylim=(y[-1] + 0.8, -0.8))
    axes.set_xlabel("probability of each level; a tick marks the whole mixture's", color=MUTED)
    for component, (own, colour) in enumerate(zip(chances, colours(count), strict=True)):
        left = PITCH * component
        for lengths, fill in ((np.ones(len(y)), "#f1f1f1"), (own, colour)):
            corners = left + np.outer(lengths, [0, 1, 1, 0]), y[:, None] + [-0.4, -0.4, 0.4, 0.4]
            boxes = list(np.stack(corners, axis=-1))
            axes.add_collection(PolyCollection(boxes, facecolors=[fill], linewidths=0))
        axes.vlines(left + weights @ chances, y - 0.4, y + 0.4, color=INK, linewidth=0.8)
        style: dict[str, Any] = {"size": 8, "va": "center", "in_layout": False}
        for line, chance in zip(y, own, strict=True) if roomy else ():
            axes.text(left + 1.03, line, f"{chance:.0%}", color=MUTED, **style)
    heads = [f"component {k}\nweight {w:.0%}" if roomy else str(k) for k, w in enumerate(weights)]
    axes.set_xticks(PITCH * np.arange(count) + 0.5, heads, size=min(9, 500 / count))
    levels = [literal(level, 28) for item in items for level in item.levels]
    axes.set_yticks(y, levels, size=8.5)
    # Minor ticks, so that the items' names stand in a column of their own.
    axes.yaxis.remove_overlapping_locs = False
    names = [literal(item.name, 28) for item in items]
    axes.set_yticks(firsts, names, minor=True, size=8.5, weight="bold")
    axes.tick_params(which="both", length=0, labeltop=True, labelbottom=False)
    widest = max(text.get_window_extent().width for text in axes.get_yticklabels())
    axes.tick_params(axis="y", which="minor", pad=widest * 72 / figure.dpi + 14)
    axes.spines[:].set_visible(False)
    return figure


def _overview(items: list[Item]) -> Figure:
    chances = np.hstack([item.chances for item in items])
    size = 13, min(2.6 + 0.35 * len(chances), 10)
    figure, axes = new_figure(f"All {len(items):,} items", y_label="component", size=size)
    caption(axes, "a stripe for each level, in the order of the columns")
    image = axes.imshow(chances, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    sizes = np.array([len(item.levels) for item in items])
    step = -(-len(items) // MOST_NAMED)
    names = [literal(item.name, 16) for item in items[::step]]
    axes.set_xticks((sizes.cumsum() - (sizes + 1) / 2)[::step], names, rotation=90, size=7)
    axes.set_yticks(range(0, len(chances), 1 + len(chances) // 30))
    figure.colorbar(image, label="probability", pad=0.01)
    return figure
