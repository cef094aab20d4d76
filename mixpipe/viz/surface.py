"""Where a model has a density that can be drawn, and its values there."""

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.store.trace import Trace
from mixpipe.viz.kinds import measurements
from mixpipe.viz.plane import limits_of


def is_elliptical(parameters: Parameters) -> bool:
    return {"means", "covariances"} <= parameters.keys()


def is_discrete(trace: Trace) -> bool:
    """Whether the model may have mass at whole numbers only."""
    rows = trace.sample.dense().astype(float)
    return not is_elliptical(trace.parameters) and not (rows % 1 > 0).any()


def density_region(trace: Trace) -> Array | None:
    """D x 2 limits within which the model can be evaluated, if there are such."""
    sample = trace.sample
    roomy = limits_of(sample.dense()) if sample.extent is None else np.asarray(sample.extent, float)
    if is_elliptical(trace.parameters):
        return roomy
    # A family need not check its support, but it must hold the span of the rows.
    region = limits_of(sample.dense(), 0) if sample.extent is None else roomy
    try:
        trace.model.log_density(np.linspace(region[:, 0], region[:, 1], 7))
    except MixpipeError:
        return None
    return region


def surface_of(trace: Trace) -> Trace | None:
    """The run over its two measured columns, if the model has a density there."""
    view = measurements(trace, 2)
    return view if view and not is_discrete(view) and density_region(view) is not None else None


class Surface:
    """A model's density on a square grid: `values[i, j]` is at `x[j]`, `y[i]`."""

    def __init__(self, trace: Trace, resolution: int) -> None:
        region = density_region(trace)
        assert region is not None
        self.x, self.y = (np.linspace(low, high, resolution) for low, high in region)
        self._rows = np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)
        self._trace = trace
        self.final = self.at(None)

    def at(self, frame: int | None) -> Array:
        model = self._trace.model if frame is None else self._trace.model_at(frame)
        return np.exp(model.log_density(self._rows)).reshape(len(self.y), len(self.x))
