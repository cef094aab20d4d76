"""A model's density over its one or two continuous columns."""

from dataclasses import replace
from functools import reduce

import numpy as np

from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.marginals import log_densities
from mixpipe.inference.moments import is_latent
from mixpipe.mixing import Noise
from mixpipe.store.trace import Trace
from mixpipe.viz.columns import narrowed
from mixpipe.viz.plane import limits_of
from mixpipe.viz.scales import drawn, scales_of, without_hidden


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
    """The marginal density on a grid. Over two columns, `at(...)[i, j]` is at `x[j]`, `y[i]`.

    If `scaled`, the sample, the grid and the density are on the columns' `scales`.
    """

    def __init__(self, trace: Trace, n_columns: int, resolution: int, scaled: bool = True) -> None:
        part = continuous_part(trace, n_columns)
        assert part
        self.cells, scales = narrowed(trace.sample, part.indices), scales_of([part], part.indices)
        self.scales = scales if scaled else []
        sample = replace(self.cells, rows=without_hidden(self.cells.dense(), scales))
        self.sample = sample = drawn(sample, self.scales)
        # A family need not check its support, but it must hold the span of the rows.
        margin = 0.08 if part.with_role("variance", "scale") or is_latent(part) else 0
        spanned = sample.dense()
        if n_columns == 1:  # A histogram has no bar for a point mass.
            spanned = spanned[~scales[0].apart(self.cells.dense()[:, 0])]
        region = limits_of(spanned, margin) if sample.extent is None else sample.extent
        self.grid = [np.linspace(low, high, resolution) for low, high in region]
        self.logarithmic = False
        if not part.supported(np.full((1, n_columns), -1.0)).any() and sample.extent is None:
            # At 0 there may be a probability, which is no density.
            self.grid = [np.where(line == 0, line[1] / 2, line) for line in self.grid]
            if n_columns == 1 and _is_long_tailed(cells := sample.dense()):
                self.logarithmic = True
                self.grid = [np.geomspace(cells[cells > 0].min(), region[0, 1], resolution)]
        lines, stretches = [], []
        for scale, line in zip(scales, self.grid, strict=True):
            lines.append(scale.inverse(line) if scaled else line)
            stretch = scale.stretch(line, ties=n_columns == 1) if scaled else 1.0
            stretches.append(stretch * ~scale.apart(lines[-1]))
        self._points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, n_columns)
        self._stretch = reduce(np.multiply.outer, stretches[::-1]).ravel()
        self._part, self._shape = part, (resolution,) * n_columns
        self._noise = noise_densities(trace.model.family, part.indices, self._points)
        self.final = self.at(trace.model.parameters)

    def terms(self, parameters: Parameters) -> Array:
        """Each component's density times its weight, and then the noise's."""
        present = ~np.isnan(parameters["weights"])
        own = {name: values[present] for name, values in parameters.items()}
        densities = np.zeros((len(present), len(self._points)))
        densities[present] = np.exp(log_densities(self._part, own, self._points))
        densities = np.vstack([densities, self._noise]) * self._stretch
        return all_weights(parameters)[:, None] * densities

    def at(self, parameters: Parameters) -> Array:
        return self.terms(parameters).sum(axis=0).reshape(self._shape)
