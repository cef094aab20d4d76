"""The models that were compared, and the one that was chosen."""

from __future__ import annotations

from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.inference.description import describe_choice
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.candidates import Candidates
from mixpipe.viz.style import (
    FAINT,
    INK,
    MUTED,
    blank_figure,
    caption,
    colours,
    label,
    literal,
    set_title,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


N_COLOURED, N_RUNNERS_UP = 4, 8
PALE = "#bdbdbd"
RING: dict[str, Any] = {"marker": "o", "ms": 13, "mfc": "none", "mec": INK, "mew": 1.5, "ls": ""}
CROSS: dict[str, Any] = {"marker": "x", "ms": 5, "color": MUTED, "ls": "", "clip_on": False}


@register("visualisation", "selection")
@dataclass
class Selection(Visualisation):
    """The criterion for each number of components and covariance structure."""

    def suits(self, trace: Trace) -> bool:
        return trace.selection is not None and describe_choice(trace.selection) is not None

    def draw(self, trace: Trace) -> Outputs:
        assert trace.selection is not None
        models = Candidates(trace.selection)
        leaders = list(dict.fromkeys(models.structures[~models.set_aside]))[:N_COLOURED]
        tints = dict(zip(leaders, colours(len(leaders)), strict=True))
        # VBEM's sizes are outcomes of pruning, and so trace no curve.
        if np.ptp(models.sizes) and models.criterion != "elbo":
            figure = blank_figure((10.5, 4.8))
            axes, beside = figure.subplots(1, 2, width_ratios=(5, 2))
            _curves(axes, models, tints)
            _ranking(beside, models, tints, min(N_RUNNERS_UP, (~models.set_aside).sum()))
            caption(beside, "the best, and how far behind")
            style: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 9}
            figure.legend(loc="outside lower center", ncols=8, title=models.meaning, **style)
        else:
            figure = blank_figure((7, 1.9 + 0.4 * bool(models.meaning) + 0.26 * len(models.sizes)))
            if models.meaning:
                figure.supxlabel(fill(models.meaning, 90), size=9, color=MUTED)
            axes = figure.add_subplot()
            _ranking(axes, models, tints, len(models.sizes))
        set_title(axes, f"Chosen by {models.criterion_name}: {_name(models, 0)}")
        caption(axes, f"{models.tally}; {'larger' if models.maximised else 'smaller'} is better")
        yield "selection", figure


def _curves(axes: Axes, models: Candidates, tints: dict[str, Array]) -> None:
    label(axes, "number of components", models.criterion_name)
    values = np.where(models.set_aside, np.nan, models.values)  # A gap in the line.

    def curve(structure: str, **style: Any) -> None:
        rows = np.flatnonzero(models.structures == structure)
        rows = rows[models.sizes[rows].argsort()]
        sizes, final = models.sizes[rows], np.where(models.rough, np.nan, values)[rows]
        if models.rough[rows].any():
            dotted: dict[str, Any] = style | {"ls": ":", "lw": 0.6 * style["lw"], "label": ""}
            axes.plot(sizes, values[rows], marker="o", mfc="white", **dotted)
        axes.plot(sizes, final, marker="o", **style)

    for rank, (structure, tint) in enumerate(tints.items()):
        curve(structure, color=tint, lw=2, ms=4, zorder=3 - rank / 10, label=literal(structure))
    axes.plot(models.sizes[0], values[0], **RING, zorder=4, label="chosen")
    if models.rough.any():
        axes.plot([], [], "o:", color=MUTED, mfc="white", ms=4, lw=1.2, label="rough fit")
    # The leaders set the scale, which a hopeless structure would flatten.
    axes.margins(y=0.07)
    low, high = axes.get_ylim()
    others = [name for name in np.unique(models.structures) if name not in tints]
    for index, structure in enumerate(others):
        text = "" if index else literal(structure) if len(others) == 1 else f"{len(others)} others"
        curve(structure, color=PALE, lw=0.8, ms=2, label=text)
    axes.set_ylim(low, high)
    if models.set_aside.any():
        sizes, counts = np.unique(models.sizes[models.set_aside], return_counts=True)
        strip, extra = axes.get_xaxis_transform(), 0.11 * (high - low)
        axes.set_ylim(low, high + extra)
        axes.axhspan(high, high + extra, color="#f2f2f2", lw=0, zorder=3.5)
        text, heights = "collapsed, set aside", np.full(len(sizes), 0.975)
        axes.plot(sizes, heights, **CROSS, transform=strip, zorder=4, label=text)
        for size, count in zip(sizes, counts, strict=True) if len(tints) > 1 else ():
            axes.text(size, 0.915, count, transform=strip, ha="center", size=8, zorder=4)
    axes.set_xlim(models.sizes.min() - 0.5, models.sizes.max() + 0.5)
    axes.locator_params(axis="x", integer=True, nbins=12)
    axes.yaxis.set_major_formatter("{x:,.12g}")
    axes.grid(axis="y", color=FAINT)


def _ranking(axes: Axes, models: Candidates, tints: dict[str, Array], count: int) -> None:
    """The first models, a line each, which shows differences too small for the curves."""
    label(axes, models.criterion_name)
    edge = axes.get_yaxis_transform()
    for row, value in enumerate(models.values[:count]):
        if models.set_aside[row]:
            axes.plot(1, row, **CROSS, transform=edge)
            text = "set aside"
        elif models.rough[row]:
            axes.plot(value, row, "o", color=tints.get(models.structures[row], PALE), mfc="white")
            text = "rough"
        else:
            axes.plot(value, row, "o", color=tints.get(models.structures[row], PALE))
            gap = value - models.values[0]
            text = "chosen" if row == 0 else format(gap, "+,.1f" if abs(gap) >= 1 else "+.3f")
        axes.text(1.04, row, text, transform=edge, va="center", size=9, color=MUTED)
    axes.plot(models.values[0], 0, **RING)
    axes.set_yticks(range(count), [_name(models, row) for row in range(count)], size=9)
    axes.set_ylim(count - 0.4, -0.6)
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=3)
    axes.xaxis.set_major_formatter("{x:,.12g}")
    axes.grid(axis="y", color=FAINT)


def _name(models: Candidates, row: int) -> str:
    structure = literal(models.structures[row])
    return f"K = {models.sizes[row]}" + (f", {structure}" if structure else "")
