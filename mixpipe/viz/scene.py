"""A run's numeric columns, and the model's own centre and spread in any plane of them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.moments import projected_moments
from mixpipe.store.trace import Trace
from mixpipe.viz.columns import narrowed, numeric_indices, numeric_parts
from mixpipe.viz.plane import Plane
from mixpipe.viz.sampled import settled
from mixpipe.viz.scales import drawn, scales_of, without_hidden


class Scene:
    def __init__(self, trace: Trace) -> None:
        self._trace, self.parts = settled(trace), numeric_parts(trace)
        self.indices = numeric_indices(trace)
        self.scales = scales_of(self.parts, self.indices)
        self._cells = narrowed(trace.sample, self.indices)
        self.sample = drawn(self._cells, self.scales)
        # A family may have a scale where its variance is infinite.
        scaled = any(part.with_role("scale") for part in self.parts)
        self.title = f"Responsibilities and two-{'scale' if scaled else 'sigma'} ellipses"

    def plane(self) -> Plane:
        """A projection needs whole rows, so missing cells stand where the model expects them."""
        sample = self.sample
        if len(self.indices) > 2 and np.isnan(sample.dense()).any():
            with suppress(MixpipeError):  # A family need not impute; column means then serve.
                rows = self._trace.rows_as_fitted().astype(float)
                rows[:, self.indices] = without_hidden(rows[:, self.indices], self.scales)
                filled = self._trace.model.impute(rows)[:, self.indices]
                sample = drawn(replace(self._cells, rows=filled), self.scales)
        return Plane.of(sample, self.scales)

    def moments(
        self, plane: Plane, parameters: Parameters, responsibilities: Array
    ) -> tuple[Array, Array]:
        """The model's own, where each family in the plane has them exactly, or else the rows'."""
        present = ~np.isnan(parameters["weights"])
        if not all(self.scales[at].is_latent for at in np.flatnonzero(plane.basis.any(axis=1))):
            return plane.moments(responsibilities[:, : len(present)])
        own = {name: values[present] for name, values in parameters.items()}
        centres, spreads = (
            np.zeros((len(present), 2)) - plane.origin,
            np.zeros((len(present), 2, 2)),
        )
        for part in self.parts:
            basis = plane.basis[np.searchsorted(self.indices, part.indices)]
            if not basis.any():
                continue
            # Binary pixels vary together, which their own variances would hide. So do whole rows.
            tied = part.kind == "binary" or part.whole_rows
            if tied or not (found := projected_moments(part, own, basis)):
                return plane.moments(responsibilities[:, : len(present)])
            # The parts are independent within a component, so their moments add.
            centres[present] += found[0]
            spreads[present] += found[1]
        return centres, spreads
