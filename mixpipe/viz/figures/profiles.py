"""How each component answers each item."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.fitting.model import Model
from mixpipe.inference.profiles import Profile, most_telling, profiles_of
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.columns import table_parts
from mixpipe.viz.key import Key
from mixpipe.viz.style import INK, MUTED, blank_figure, caption, colours, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


PITCH = 1.55
"""From one component's bars to the next one's, where a certain answer has length 1."""
MOST_NAMED, MOST_LEVELS = 100, 12


@register("visualisation", "profiles")
@dataclass
class Profiles(Visualisation):
    """Each component's probability for each level of the categorical and binary columns."""

    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    """By default, as many as fit in `lines` of those in which the components differ most."""
    lines: Count = 60

    def suits(self, trace: Trace) -> bool:
        return bool(table_parts(trace, "binary", "level"))

    def draw(self, trace: Trace) -> Outputs:
        found = profiles_of(table_parts(trace, "binary", "level"), trace.model.parameters)
        ranked = sorted(found, key=lambda item: -item.explained)
        lines = np.cumsum([min(len(item.levels), MOST_LEVELS) for item in ranked])
        chosen = most_telling(found, max(1, int((lines <= self.lines).sum())), self.columns)
        title = "Each component's profile"
        if self.columns is None and len(chosen) < len(found):
            title += f": the {len(chosen)} most telling of {len(found):,} items"
            yield "profiles_overview", _overview([*map(pooled, found)], Key(trace.model))
        yield "profiles", _bars([*map(pooled, chosen)], trace.model, title)


def pooled(item: Profile) -> Profile:
    """Of too many levels, those that no component favours become one."""
    if len(item.levels) <= MOST_LEVELS:
        return item
    kept = np.sort(np.argsort(-item.centres.max(axis=0), kind="stable")[: MOST_LEVELS - 1])
    levels = [*(item.levels[level] for level in kept), f"({len(item.levels) - len(kept)} others)"]
    others = np.delete(item.centres, kept, axis=1).sum(axis=1)
    return replace(item, levels=levels, centres=np.column_stack([item.centres[:, kept], others]))


def _bars(items: list[Profile], model: Model, title: str) -> Figure:
    from matplotlib.collections import PolyCollection

    weights, key = model.parameters["weights"], Key(model)
    probabilities, count = np.hstack([item.centres for item in items]), len(weights)
    sizes = np.array([len(item.levels) for item in items])
    y = np.arange(sizes.sum()) + 0.5 * np.repeat(np.arange(len(items)), sizes)
    firsts, roomy = y[sizes.cumsum() - sizes], count <= 10
    figure = blank_figure((np.clip(3.2 + 1.4 * count, 7, 16), 1.9 + 0.17 * (y[-1] + 1)))
    figure.suptitle(title, size=13)
    axes = figure.add_subplot(xlim=(-0.03, PITCH * count), ylim=(y[-1] + 0.8, -0.8))
    noise = "" if model.noise_weight is None else f"\nnoise has weight {model.noise_weight:.0%}"
    axes.set_xlabel(f"probability of each level; a tick marks the overall one{noise}", color=MUTED)
    for component, (own, colour) in enumerate(zip(probabilities, colours(count), strict=True)):
        left = PITCH * component
        for lengths, fill in ((np.ones(len(y)), "#f1f1f1"), (own, colour)):
            corners = left + np.outer(lengths, [0, 1, 1, 0]), y[:, None] + [-0.4, -0.4, 0.4, 0.4]
            boxes = list(np.stack(corners, axis=-1))
            axes.add_collection(PolyCollection(boxes, facecolors=[fill], linewidths=0))
        axes.vlines(
            left + weights @ probabilities / weights.sum(),
            y - 0.4,
            y + 0.4,
            color=INK,
            linewidth=0.8,
        )
        style: dict[str, Any] = {"size": 8, "va": "center", "in_layout": False}
        for line, value in zip(y, own, strict=True) if roomy else ():
            axes.text(left + 1.03, line, f"{value:.0%}", color=MUTED, **style)
    names = (f"component {name}" if name.isdigit() else name for name in key.labels)
    heads = [f"{name}\nweight {weight:.0%}" for weight, name in zip(weights, names, strict=False)]
    heads = heads if roomy else [*map(str, range(count))]
    axes.set_xticks(PITCH * np.arange(count) + 0.5, heads, size=min(9, 500 / count))
    levels = [literal(level, 28) for item in items for level in item.levels]
    axes.set_yticks(y, levels, size=8.5)
    # Minor ticks, so that the items' names stand in a column of their own.
    axes.yaxis.remove_overlapping_locs = False
    columns = [literal(item.column, 28) for item in items]
    axes.set_yticks(firsts, columns, minor=True, size=8.5, weight="bold")
    axes.tick_params(which="both", length=0, labeltop=True, labelbottom=False)
    widest = max(text.get_window_extent().width for text in axes.get_yticklabels())
    axes.tick_params(axis="y", which="minor", pad=widest * 72 / figure.dpi + 14)
    axes.spines[:].set_visible(False)
    return figure


def _overview(items: list[Profile], key: Key) -> Figure:
    probabilities = np.hstack([item.centres for item in items])
    size = 13, min(2.6 + 0.35 * len(probabilities), 10)
    figure, axes = new_figure(f"All {len(items):,} items", y_label="component", size=size)
    caption(axes, "a stripe for each level, in the order of the columns")
    image = axes.imshow(
        probabilities, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    sizes = np.array([len(item.levels) for item in items])
    step = -(-len(items) // MOST_NAMED)
    names = [literal(item.column, 16) for item in items[::step]]
    axes.set_xticks((sizes.cumsum() - (sizes + 1) / 2)[::step], names, rotation=90, size=7)
    ticks = range(0, len(probabilities), 1 + len(probabilities) // 30)
    axes.set_yticks(ticks, [key.labels[tick] for tick in ticks])
    figure.colorbar(image, label="probability", pad=0.01)
    return figure
