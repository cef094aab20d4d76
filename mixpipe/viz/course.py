"""The course of a fit, with each component keeping one number and colour throughout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import Array, Parameters
from mixpipe.viz.animation import Animation
from mixpipe.viz.style import caption

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from mixpipe.store.trace import Trace
    from mixpipe.viz.base import Outputs


class Course:
    """A trace's frames with components numbered as in the final model, and emptied ones last."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.last = len(trace.iterations) - 1
        self.n_components = trace.parameters["weights"].shape[1]
        kept = np.asarray(trace.kept, int)
        emptied = np.setdiff1d(np.arange(self.n_components), kept)
        self._order = np.concatenate([kept, emptied])
        self.names = [
            str(component) if component < len(kept) else f"{component} (emptied)"
            for component in range(self.n_components)
        ]
        self.weights = np.nan_to_num(trace.parameters["weights"][:, self._order])

    def series(self, name: str, component: int) -> Array:
        """One component's parameter at every frame."""
        return self.trace.parameters[name][:, self._order[component]]

    def parameters(self, frame: int) -> Parameters:
        """All parameters at one frame; those of absent components are NaN."""
        return {name: values[frame][self._order] for name, values in self.trace.parameters.items()}

    def responsibilities(self, frame: int, rows: Array) -> Array:
        """N x K, with zeros for absent components."""
        present = self.trace.model_at(frame).responsibilities(rows)
        return np.pad(present, [(0, 0), (0, self.n_components - present.shape[1])])[:, self._order]

    def frames(self, limit: int) -> list[int]:
        """At most `limit` frames, the last among them; closest early, where a fit moves most."""
        count = min(limit, self.last + 1)
        if count < 2:
            return [self.last]
        steps = np.arange(count)
        skipped = (self.last + 1 - count) * (steps / (count - 1)) ** 2.5
        return (steps + skipped.round().astype(int)).tolist()

    def progress(self, frame: int) -> str:
        iteration = self.trace.iterations[frame]
        objective = np.interp(iteration, *self.trace.history)
        return f"iteration {iteration:,}   {self.trace.objective_name} {objective:,.1f}"

    def film(self, axes: Axes, show: Callable[[int], Sequence[Artist]], limit: int) -> Animation:
        """An animation captioned with the fit's progress, and set to its last frame."""
        progress = caption(axes)

        def show_with_caption(frame: int) -> Sequence[Artist]:
            progress.set_text(self.progress(frame))
            return [*show(frame), progress]

        show_with_caption(self.last)
        return Animation(axes.figure.figure, show_with_caption, self.frames(limit))


def still_and_gif(name: str, animation: Animation) -> Outputs:
    """The last frame as a picture, and the animation if anything moves."""
    yield name, animation.figure
    if len(animation.frames) > 1:
        yield name, animation
