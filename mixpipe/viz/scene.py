"""A run's numeric columns, and the model's own centre and spread in any plane of them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.families import Poisson, StudentT
from mixpipe.viz.kinds import numeric_parts, numeric_places
from mixpipe.viz.plane import Plane, is_elliptical
from mixpipe.viz.sampled import settled

if TYPE_CHECKING:
    from mixpipe.store.trace import Trace


class Scene:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._parts = settled(trace), numeric_parts(trace)
        self._places, whole = numeric_places(trace), trace.sample
        self.sample = whole
        if len(self._places) < len(whole.columns):
            extent = None if whole.extent is None else np.asarray(whole.extent)[self._places]
            self.sample = replace(whole.select(self._places), extent=extent)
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
            own, basis = (
                part.own(parameters),
                plane.basis[np.searchsorted(self._places, part.places)],
            )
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
