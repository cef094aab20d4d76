"""A figure that changes, drawn by painting only what moves over a cached background."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import Array
from mixpipe.viz.gif import encode_gif

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure


@dataclass
class Animation:
    """`show(frame)` changes the figure and returns the artists that move, always the same ones.

    They are painted over the rest, so include any still artist that must stay on top of them.
    """

    figure: Figure
    show: Callable[[int], Sequence[Artist]]
    frames: Sequence[int]
    dpi: int = 90
    pauses: Collection[int] = ()
    """Frames that stay long enough for their captions to be read."""

    def pictures(self, frames: Sequence[int]) -> Iterator[Array]:
        """These frames as height x width x 4 bytes. The figure is left showing the last."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        figure, own_dpi = self.figure, self.figure.dpi
        canvas = FigureCanvasAgg(figure)
        moving = sorted(self.show(self.frames[-1]), key=lambda artist: artist.get_zorder())
        try:
            figure.set_dpi(self.dpi)
            # Layout sees animated artists, so it leaves room for them, but drawing skips them.
            for artist in moving:
                artist.set_animated(True)
            canvas.draw()
            background, renderer = canvas.copy_from_bbox(figure.bbox), canvas.get_renderer()
            for frame in frames:
                self.show(frame)
                canvas.restore_region(background)
                for artist in moving:
                    artist.draw(renderer)
                yield np.array(canvas.buffer_rgba())
        finally:
            figure.set_dpi(own_dpi)
            for artist in moving:
                artist.set_animated(False)

    def to_gif(self) -> bytes:
        count = len(self.frames)
        previews = [self.frames[index] for index in sorted({0, count // 4, count - 1})]
        pictures = self.pictures([*previews, *self.frames])
        # About six seconds in all, with a pause to read the start and the result.
        usual = int(np.clip(600 // count, 6, 40)) * 10
        durations = [700 if frame in self.pauses else usual for frame in self.frames]
        durations[0], durations[-1] = 700, 2000
        return encode_gif(pictures, list(islice(pictures, len(previews))), durations)
