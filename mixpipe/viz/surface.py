"""A model's density over its one or two continuous columns."""

import numpy as np

from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.marginals import log_densities
from mixpipe.mixing import Noise
from mixpipe.store.trace import Trace
from mixpipe.viz.columns import narrowed
from mixpipe.viz.plane import limits_of


def continuous_part(trace: Trace, n_columns: int) -> Part | None:
    """The one family of real numbers, if it has just so many columns and a density over them."""
    parts = [part for part in trace.model.family.parts if part.kind == "real"]
    suits = len(parts) == 1 and len(parts[0].indices) == n_columns and not parts[0].whole_rows
    return parts[0] if suits else None


def noise_densities(family: Specification, indices: Array | list[int], points: Array) -> Array:
    """1 x B, at points in these columns; 0 x B for a model without noise."""
    if not (noise := family.term(Noise)):
        return np.empty((0, len(points)))
    own = [noise.indices.tolist().index(index) for index in indices]
    inside = ((points >= noise.low[own]) & (points <= noise.high[own])).all(axis=1)
    return np.atleast_2d(inside) / noise.widths[own].prod()


def all_weights(parameters: Parameters) -> Array:
    """The components', then that of any noise. An absent component's is 0."""
    noise = parameters.get("noise_weight", np.empty(0))
    return np.nan_to_num(np.append(parameters["weights"], noise[noise == noise][:1]))


def _is_long_tailed(cells: Array) -> bool:
    positive = cells[cells > 0]
    return len(positive) > 0 and bool(positive.max() > 20 * np.median(positive))


class Surface:
    """The marginal density on a grid. Over two columns, `at(...)[i, j]` is at `x[j]`, `y[i]`."""

    def __init__(self, trace: Trace, n_columns: int, resolution: int) -> None:
        part = continuous_part(trace, n_columns)
        assert part
        self.sample = sample = narrowed(trace.sample, part.indices)
        # A family need not check its support, but it must hold the span of the rows.
        margin = 0.08 if part.with_role("variance", "scale") else 0
        region = limits_of(sample.dense(), margin) if sample.extent is None else sample.extent
        self.grid = [np.linspace(low, high, resolution) for low, high in region]
        self.logarithmic = False
        if not part.supported(np.full((1, n_columns), -1.0)).any() and sample.extent is None:
            # At 0 there may be a probability, which is no density.
            self.grid = [np.where(line == 0, line[1] / 2, line) for line in self.grid]
            if n_columns == 1 and _is_long_tailed(cells := sample.dense()):
                self.logarithmic = True
                self.grid = [np.geomspace(cells[cells > 0].min(), region[0, 1], resolution)]
        self._points = np.stack(np.meshgrid(*self.grid), axis=-1).reshape(-1, n_columns)
        self._part, self._shape = part, (resolution,) * n_columns
        self._noise = noise_densities(trace.model.family, part.indices, self._points)
        self.final = self.at(trace.model.parameters)

    def terms(self, parameters: Parameters) -> Array:
        """Each component's density times its weight, and then the noise's."""
        present = ~np.isnan(parameters["weights"])
        own = {name: values[present] for name, values in parameters.items()}
        densities = np.zeros((len(present), len(self._points)))
        densities[present] = np.exp(log_densities(self._part, own, self._points))
        return all_weights(parameters)[:, None] * np.vstack([densities, self._noise])

    def at(self, parameters: Parameters) -> Array:
        return self.terms(parameters).sum(axis=0).reshape(self._shape)
