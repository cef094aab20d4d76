"""Counts that vary more than a Poisson's: the variance is mean + mean^2 / size."""

import numpy as np
from scipy.special import betaln, digamma

from mixpipe import register
from mixpipe.families import GeneralFamily, Parameter


@register("family", "negative_binomial")
class NegativeBinomial(GeneralFamily):
    support = "whole numbers from 0"
    parameters = {"means": Parameter("positive", role="mean"), "sizes": Parameter("positive")}

    def supports(self, rows):
        return np.isfinite(rows) & (rows >= 0) & (rows == np.floor(rows))

    def log_density(self, parameters, rows):
        means, sizes = parameters["means"][:, None], parameters["sizes"][:, None]
        ways = -betaln(sizes, rows + 1) - np.log(sizes + rows)
        return (ways - sizes * np.log1p(means / sizes) - rows * np.log1p(sizes / means)).sum(axis=2)

    def sums(self, parameters, rows, responsibilities):
        sizes = parameters["sizes"][:, None]
        slopes = sizes * (digamma(sizes + rows) - digamma(sizes))
        return [responsibilities @ rows, np.einsum("kb,kbd->kd", responsibilities, slopes)]

    def update(self, averages, previous):
        """The means are exact. The sizes maximise a lower bound that is tight at `previous`."""
        means, slopes = averages[0].clip(1e-10), averages[1].clip(1e-10)
        return {"means": means, "sizes": slopes / np.log1p(means / previous["sizes"])}

    def sample(self, parameters, labels, rng):
        means, sizes = parameters["means"][labels], parameters["sizes"][labels]
        return rng.negative_binomial(sizes, sizes / (sizes + means)).astype(float)
