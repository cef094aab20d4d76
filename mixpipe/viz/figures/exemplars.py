"""The pictures that each component is surest and least sure of."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.key import Key
from mixpipe.viz.mosaic import Mosaic, grey_levels
from mixpipe.viz.sampled import settled
from mixpipe.viz.style import caption


@register("visualisation", "exemplars")
@dataclass
class Exemplars(Visualisation):
    """Each component's most typical and most doubtful images."""

    n_images: Count = 6

    def suits(self, trace: Trace) -> bool:
        return trace.sample.image_shape is not None

    def draw(self, trace: Trace) -> Outputs:
        model, rows, shape = settled(trace).model, trace.sample.dense(), trace.sample.image_shape
        assert shape is not None
        fitted = trace.rows_as_fitted()
        ranked = rank(model.log_density(fitted), model.responsibilities(fitted), self.n_images)
        grid = len(ranked), 2 * self.n_images + 1
        tiles = np.full((*grid, rows.shape[1]), np.nan)
        for line, (typical, doubtful) in zip(tiles, ranked, strict=True):
            line[: len(typical)] = rows[typical]
            line[self.n_images + 1 :][: len(doubtful)] = rows[doubtful]
        mosaic = Mosaic("Each component's images", grid, shape, grey_levels(rows), margin=1.3)
        mosaic.fill(tiles.reshape(-1, rows.shape[1]))
        caption(mosaic.axes, "most typical")
        caption(mosaic.axes, "most doubtful").set_x((self.n_images + 1) / grid[1])
        for index, name in enumerate(Key(model).labels):
            mosaic.write_beside(index, f"component {name}" if name.isdigit() else name)
        yield "exemplars", mosaic.figure


def rank(log_density: Array, responsibilities: Array, count: int) -> list[tuple[Array, Array]]:
    """Of each component's rows, the likeliest under it and those it holds most weakly."""
    assigned, hold = responsibilities.argmax(axis=1), responsibilities.max(axis=1)
    log_joint = log_density + np.log(hold)
    ranked = []
    for component in range(responsibilities.shape[1]):
        own = np.flatnonzero(assigned == component)
        # Among rows held with certainty, the least likely is the most doubtful.
        weakest = np.lexsort((log_joint[own], hold[own]))
        ranked.append((own[np.argsort(-log_joint[own])[:count]], own[weakest[:count]]))
    return ranked
