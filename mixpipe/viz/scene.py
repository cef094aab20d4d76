"""A run's numeric columns, and the model's own centre and spread in any plane of them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.families import Poisson, StudentT
from mixpipe.store.trace import Trace
from mixpipe.viz.kinds import narrowed, numeric_parts, numeric_places
from mixpipe.viz.plane import Plane
from mixpipe.viz.sampled import settled
from mixpipe.viz.surface import is_elliptical


class Scene:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._parts = settled(trace), numeric_parts(trace)
        self._places = numeric_places(trace)
        every = len(self._places) == len(trace.sample.columns)
        self.sample = trace.sample if every else narrowed(trace.sample, self._places)
        # A Student-t has a scale where its variance may be infinite.
        heavy = any(isinstance(part.family, StudentT) for part in self._parts)
        self.title = f"Responsibilities and two-{'scale' if heavy else 'sigma'} ellipses"

    def plane(self) -> Plane:
        """A projection needs whole rows, so missing cells stand where the model expects them."""
        sample = self.sample
        if len(self._places) > 2 and np.isnan(sample.dense()).any():
            with suppress(MixpipeError):  # A family need not impute; column means then serve.
                filled = self._trace.model.impute(self._trace.sample.dense())
                sample = replace(sample, rows=filled[:, self._places])
        return Plane.of(sample)

    def moments(
        self, plane: Plane, parameters: Parameters, responsibilities: Array
    ) -> tuple[Array, Array]:
        """The model's own, where each family in the plane states them, or else the rows'."""
        count = responsibilities.shape[1]
        centres, spreads = np.zeros((count, 2)) - plane.origin, np.zeros((count, 2, 2))
        for part in self._parts:
            own = part.own(parameters)
            basis = plane.basis[np.searchsorted(self._places, part.indices)]
            if not basis.any():
                continue
            if isinstance(part.family, Poisson):
                own = {"means": own["rates"], "covariances": own["rates"]}
            if not is_elliptical(own):
                return plane.moments(responsibilities)
            spread = own["covariances"]
            # The parts are independent within a component, so their shares add.
            centres += own["means"] @ basis
            spreads += basis.T @ (spread @ basis if spread.ndim == 3 else spread[..., None] * basis)
        return centres, spreads
