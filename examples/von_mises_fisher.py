"""Directions: ln p(x) = offset + concentration * direction . x, over the sphere's surface."""

import numpy as np
from scipy.special import ive
from scipy.stats import vonmises_fisher

from mixpipe import register
from mixpipe.families import ExponentialFamily, Parameter


@register("family", "von_mises_fisher")
class VonMisesFisher(ExponentialFamily):
    support, takes_missing = "rows of length 1", False
    parameters = {"directions": Parameter("direction"), "concentrations": Parameter("positive", ())}

    def supports(self, rows):
        return np.abs(np.linalg.norm(rows, axis=1) - 1) < 1e-3

    def coefficients(self, parameters):
        kappa, half = parameters["concentrations"], len(self.columns) / 2
        offsets = (half - 1) * np.log(kappa) - half * np.log(2 * np.pi) - kappa
        return offsets - np.log(ive(half - 1, kappa)), kappa[:, None] * parameters["directions"]

    def from_averages(self, averages):
        lengths, size = np.linalg.norm(averages, axis=1), len(self.columns)
        target = lengths.clip(1e-6, 1 - 1e-5)
        kappa = target * (size - target**2) / (1 - target**2)  # Banerjee and others (2005).
        for _ in range(4):  # Newton's method on the expected length.
            length = ive(size / 2, kappa) / ive(size / 2 - 1, kappa)
            kappa -= (length - target) / (1 - length**2 - (size - 1) * length / kappa)
        return {"directions": averages / lengths[:, None], "concentrations": kappa}

    def collapsed(self, parameters, statistics):
        return np.linalg.norm(statistics[:, 1:], axis=1) > (1 - 1e-5) * statistics[:, 0]

    def sample(self, parameters, labels, rng):
        each = map(vonmises_fisher, parameters["directions"], parameters["concentrations"])
        return np.array([one.rvs(len(labels), rng) for one in each])[labels, range(len(labels))]
