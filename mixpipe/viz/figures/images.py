"""A few of the pictures that were fitted."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.mosaic import Mosaic, grey_levels
from mixpipe.viz.style import caption

PER_LINE = 10


@register("visualisation", "images")
@dataclass
class Images(Visualisation):
    """Sample images as they were fitted, each below its grey original."""

    n_images: Count = 20

    def suits(self, trace: Trace) -> bool:
        return trace.sample.image_shape is not None

    def draw(self, trace: Trace) -> Outputs:
        sample = trace.sample.thin(self.n_images)
        assert sample.image_shape is not None
        low, high = grey_levels(sample.dense())
        versions = {"fitted": (sample.dense() - low) / (high - low)}
        if sample.originals is not None:
            versions = {"grey": sample.originals / 255, "binarised": versions["fitted"]}
        width = min(PER_LINE, sample.n_rows)
        n_bands = -(-sample.n_rows // width)
        tiles = np.full((len(versions), n_bands * width, len(sample.columns)), np.nan)
        tiles[:, : sample.n_rows] = list(versions.values())
        lines = tiles.reshape(len(versions), n_bands, width, -1).swapaxes(0, 1)
        grid = n_bands * len(versions), width
        mosaic = Mosaic("Sample images", grid, sample.image_shape, (0, 1), margin=1.1)
        caption(mosaic.axes, f"{sample.n_rows} of {trace.n_rows:,}")
        mosaic.fill(lines.reshape(-1, len(sample.columns)))
        for line, name in enumerate([*versions] * n_bands):
            mosaic.write_beside(line, name)
        yield "images", mosaic.figure
