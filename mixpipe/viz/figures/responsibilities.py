"""How a few rows pass between components."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Whole
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.sampled import has_course
from mixpipe.viz.style import (
    caption,
    iteration_axis,
    literal,
    new_figure,
)


@register("visualisation", "responsibilities")
@dataclass
class Responsibilities(Visualisation):
    """A few rows' responsibilities at each iteration, as stacked bands."""

    rows: list[Whole] | None = None
    """Positions in the trace's sample. By default six, from the steadiest to the most restless."""

    def suits(self, trace: Trace) -> bool:
        return has_course(trace) and len(Course(trace).key.names) > 1

    def draw(self, trace: Trace) -> Outputs:
        from matplotlib.collections import PolyCollection

        course, sample = Course(trace), trace.sample
        frames = course.frames(40)
        iterations = trace.iterations[frames]
        chosen, paths = self._follow(course, frames)
        title = "Responsibilities of single rows during the fit"
        figure, axes = new_figure(title, size=(7.5, 1.5 + 0.65 * len(chosen)))
        caption(axes, "each band's height is shared out among the components")
        x = np.concatenate([iterations, iterations[::-1]])
        for line, (row, path) in enumerate(zip(chosen, paths, strict=True)):
            edges = line + 0.44 - 0.88 * np.vstack([np.zeros(len(frames)), path.T.cumsum(axis=0)])
            bands = [np.column_stack([x, [*low, *high[::-1]]]) for low, high in pairwise(edges)]
            axes.add_collection(PolyCollection(bands, facecolors=course.key.colours, linewidths=0))
            leader = path[-1].argmax()
            text = f" {path[-1, leader]:.0%} in {course.key.labels[leader]}"
            axes.text(1, line, text, transform=axes.get_yaxis_transform(), va="center", size=9)
            if sample.image_shape:
                bounds = (-0.11, line - 0.44, 0.1, 0.88)
                inset = axes.inset_axes(bounds, transform=axes.get_yaxis_transform())
                inset.imshow(sample.dense()[row].reshape(sample.image_shape), "gray_r")
                inset.set_axis_off()
        axes.set_yticks(range(len(chosen)), [_describe(sample, row) for row in chosen], size=9)
        axes.tick_params(axis="y", length=0, pad=48 if sample.image_shape else 6)
        axes.spines["left"].set_visible(False)
        axes.set_ylim(len(chosen) - 0.5, -0.5)
        iteration_axis(axes, iterations)
        course.key.legend(figure, filled=True)
        yield "responsibilities", figure

    def _follow(self, course: Course, frames: list[int]) -> tuple[Array, Array]:
        """The chosen rows, and their responsibilities as rows x frames x K."""
        sample = course.trace.sample
        if self.rows and max(self.rows) >= sample.n_rows:
            raise MixpipeError(f"The sample's rows run from 0 to {sample.n_rows - 1}.")
        spread = np.unique(np.linspace(0, sample.n_rows - 1, 200).astype(int))
        candidates = np.array(self.rows) if self.rows else spread
        rows = course.trace.rows_as_fitted()[candidates]
        paths = np.stack([course.responsibilities(frame, rows) for frame in frames], axis=1)
        if self.rows:
            return candidates, paths
        by_travel = np.argsort(np.abs(np.diff(paths, axis=1)).sum(axis=(1, 2)))
        ranks = np.array([0, 0.5, 0.75, 0.9, 0.97, 1]) * (len(candidates) - 1)
        picked = by_travel[np.unique(ranks.astype(int))]
        return candidates[picked], paths[picked]


def _describe(sample: Data, row: int) -> str:
    lines = [f"sample row {row}"]
    if len(sample.columns) <= 2:
        lines.append(", ".join(_cell(sample, row, index) for index in range(len(sample.columns))))
    if sample.labels is not None:
        lines.append(f"class {literal(sample.labels[row], 14)}")
    return "\n".join(lines)


def _cell(sample: Data, row: int, index: int) -> str:
    value, levels = float(sample.dense()[row, index]), sample.levels.get(sample.columns[index])
    if np.isnan(value):
        return "missing"
    return literal(levels[int(value)], 14) if levels else f"{value:.3g}"
