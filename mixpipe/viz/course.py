"""The course of a fit, with each component keeping one number and colour throughout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import Array, Parameters
from mixpipe.store.trace import Trace
from mixpipe.viz.animation import Animation
from mixpipe.viz.key import Key
from mixpipe.viz.sampled import is_sampled, mixing_note, settled
from mixpipe.viz.style import caption

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from mixpipe.viz.base import Outputs


class Course:
    """A trace's frames with components numbered as in the final model, and emptied ones last.

    A sampler's run has one frame: the posterior mean.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace = settled(trace)
        self.last = len(trace.iterations) - 1
        self.n_components = trace.parameters["weights"].shape[1]
        kept = np.asarray(trace.kept, int)
        emptied = np.setdiff1d(np.arange(self.n_components), kept)
        self._order = np.concatenate([kept, emptied])
        self.key = Key(trace.model, len(emptied))
        self.names = self.key.labels[: self.n_components]
        self.weights = np.nan_to_num(trace.parameters["weights"][:, self._order])
        # In a thinned trace a move may fall between frames, and share the next with other moves.
        self.moves: dict[int, list[str]] = {}
        for iteration, name in trace.moves:
            frame = int(np.searchsorted(trace.iterations, iteration))
            self.moves.setdefault(frame, []).append(name)
        self._around_moves = {frame - back for frame in self.moves for back in (0, 1)}

    def series(self, name: str, component: int) -> Array:
        """One component's parameter at every frame."""
        return self.trace.parameters[name][:, self._order[component]]

    def parameters(self, frame: int) -> Parameters:
        """All parameters at one frame; those of absent components are NaN."""
        return {name: values[frame][self._order] for name, values in self.trace.parameters.items()}

    def responsibilities(self, frame: int, rows: Array) -> Array:
        """N x K, with zeros for absent components, and one more column for any noise."""
        found = self.trace.model_at(frame).responsibilities(rows)
        present = np.flatnonzero(~np.isnan(self.trace.parameters["weights"][frame]))
        padded = np.zeros((len(rows), self.n_components))
        padded[:, present] = found[:, : len(present)]
        return np.hstack([padded[:, self._order], found[:, len(present) :]])

    def presence(self, frame: int) -> Array:
        """From 0 to 1, for fading: a small component that lasts is whole, an emptied one gone."""
        final, ample = self.weights[-1], 0.5 / self.n_components
        kept = np.arange(self.n_components) < len(self.trace.kept)
        none = np.where(kept, 0, final)
        whole = np.where(kept, final.clip(1e-300, ample), ample)
        return ((self.weights[frame] - none) / whole).clip(0, 1) ** 0.7

    def frames(self, limit: int) -> list[int]:
        """At most `limit` frames, unless the ends and both sides of every move need more."""
        if min(limit, self.last + 1) < 2:
            return [self.last]
        if limit > self.last:
            return list(range(self.last + 1))
        inner = self._around_moves - {0, self.last}
        return sorted(inner.union(self._spaced(max(2, limit - len(inner)))))

    def _spaced(self, count: int) -> list[int]:
        """Frames from the first to the last, closest where the fit changes most."""
        objective = np.interp(self.trace.iterations, *self.trace.history)
        movement = np.full(self.last, 0.2 / self.last)
        for series in (self.weights, objective[:, None]):
            # The root keeps one great gain from claiming all the frames.
            change = np.sqrt(np.nan_to_num(np.abs(np.diff(series, axis=0))).sum(axis=1))
            movement += change / (change.sum() or 1)
        travelled = np.concatenate([[0], movement.cumsum()])
        wanted = np.searchsorted(travelled, np.linspace(0, travelled[-1], count))
        steps = np.arange(count)
        skipped = np.maximum.accumulate(wanted - steps).clip(0, self.last + 1 - count)
        return (steps + skipped).tolist()

    def progress(self, frame: int) -> str:
        if is_sampled(self.trace):
            return f"at the posterior mean{mixing_note(self.trace)}"
        iteration = self.trace.iterations[frame]
        objective = np.interp(iteration, *self.trace.history)
        text = f"iteration {iteration:,}   {self.trace.objective_name} {objective:,.1f}"
        if names := self.moves.get(frame):
            return f"{text}   {names[0] if len(names) == 1 else f'{len(names)} moves'}"
        return f"{text}   before a move" if frame + 1 in self.moves else text

    def film(self, axes: Axes, show: Callable[[int], Sequence[Artist]], limit: int) -> Animation:
        """An animation captioned with the fit's progress, and set to its last frame."""
        progress = caption(axes, changing=True)

        def show_with_caption(frame: int) -> Sequence[Artist]:
            progress.set_text(self.progress(frame))
            return [*show(frame), progress]

        show_with_caption(self.last)
        frames = self.frames(limit)
        return Animation(axes.figure.figure, show_with_caption, frames, pauses=self._around_moves)


def still_and_gif(name: str, animation: Animation) -> Outputs:
    """The last frame as a picture, and the animation if anything moves."""
    yield name, animation.figure
    if len(animation.frames) > 1:
        yield name, animation
