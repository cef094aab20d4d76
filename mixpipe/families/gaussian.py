"""Gaussian components (PRML 9.2)."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Prior
from mixpipe.core.options import as_array
from mixpipe.core.parameters import Covariance
from mixpipe.core.registry import register
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Numbers, Parameters, Positive
from mixpipe.families.normal.elliptical import Elliptical
from mixpipe.families.normal.geometry import (
    CentredScorer,
    Geometry,
    WhitenedGeometry,
    gaussian_scorer,
)
from mixpipe.families.normal.recording import as_recorded
from mixpipe.families.normal.scale import cluster_covariance
from mixpipe.families.normal.wishart import NormalWishart


@register("family", "gaussian")
@dataclass
class Gaussian(Elliptical):
    """Real columns, with a mean and a covariance for each component."""

    beta0: Positive | None = None
    m0: Numbers = None
    w0: Numbers = None
    nu0: Positive | None = None
    """The Normal-Wishart prior of the Bayesian algorithms; what is unset follows the data."""

    def scorer_at(self, geometry: Geometry, parameters: Parameters) -> Scorer:
        if not isinstance(geometry, WhitenedGeometry):
            return CentredScorer(geometry)
        whitened = geometry.means, geometry.whiteners, geometry.log_scales
        return gaussian_scorer(*whitened, self.facts["centre"], self.pairs)

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        rows = self.normal_rows(parameters, labels, rng)
        return as_recorded(rows, self.facts) if self.shrinkage else rows

    def prior(self, sample: Data) -> Prior:
        size, structure = len(self.columns), self.structure
        order = 1 if structure.diagonal else size
        nu0 = self.nu0 or order + 1
        if nu0 <= order - 1:
            raise MixpipeError(f"family.nu0={nu0:g} must exceed {order - 1} with {size} columns.")
        mean, variance = sample.mean_and_variance()
        m0 = mean if self.m0 is None else as_array("family.m0", self.m0, (size,))

        if self.w0 is None:  # The prior's mean precision is that of the data's clusters.
            within = cluster_covariance(sample, self.facts, structure.diagonal)
            scatter0 = within * nu0
        else:
            w0 = Covariance().conform("family.w0", self.w0, (1, size, size))[0]
            scatter0 = 1 / np.diag(w0) if structure.diagonal else np.linalg.inv(w0)
        if structure.round:
            scatter0 = np.full(size, scatter0.mean())

        # By default the means may lie anywhere within ten times the data's reach from m0.
        typical = (scatter0 if structure.diagonal else np.diag(scatter0)) / nu0
        beta0 = self.beta0 or 0.01 / max(1, ((variance + (mean - m0) ** 2) / typical).max())
        centre = self.facts["centre"]
        return NormalWishart(structure, m0, beta0, scatter0, nu0, self.held, centre, self.pairs)
