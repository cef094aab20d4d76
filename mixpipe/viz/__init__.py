"""Figures drawn from a trace. matplotlib and Pillow are imported only when one is drawn."""

from mixpipe.viz import (
    chains,
    clusters,
    components,
    confusion,
    counts,
    density,
    exemplars,
    histogram,
    images,
    intervals,
    marginals,
    objective,
    pairs,
    pixels,
    profiles,
    responsibilities,
    selection,
    truth,
    weights,
)
from mixpipe.viz.animation import Animation
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.output import draw, render
from mixpipe.viz.style import colours, literal, new_figure
from mixpipe.viz.sweep import draw_sweep

__all__ = [
    "Animation",
    "Course",
    "Outputs",
    "Visualisation",
    "chains",
    "clusters",
    "colours",
    "components",
    "confusion",
    "counts",
    "density",
    "draw",
    "draw_sweep",
    "exemplars",
    "histogram",
    "images",
    "intervals",
    "literal",
    "marginals",
    "new_figure",
    "objective",
    "pairs",
    "pixels",
    "profiles",
    "render",
    "responsibilities",
    "selection",
    "truth",
    "weights",
]
