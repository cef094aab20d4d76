"""A family in one file: waiting times that are exponential within each component.

MIXPIPE_PLUGINS=examples/exponential.py mixpipe dataset=waits family=exponential n_components=2
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from mixpipe import Data, register
from mixpipe.families import ConjugateFamily, Parameter


@register("family", "exponential")
@dataclass
class Exponential(ConjugateFamily):
    """ln p(x) = ln rate - rate * x, in each column."""

    prior_rows: float = 1.0

    support = "positive numbers"
    parameters = {"rates": Parameter("positive")}

    def supports(self, rows):
        return np.isfinite(rows) & (rows > 0)

    def coefficients(self, parameters):
        return np.log(parameters["rates"]), -parameters["rates"]

    def from_averages(self, averages):
        return {"rates": 1 / averages}

    def means(self, parameters):
        return 1 / parameters["rates"]

    def sample(self, parameters, labels, rng):
        return rng.exponential(self.means(parameters)[labels])

    # EM needs no more. The rest gives VBEM and Gibbs their prior: rate ~ Gamma(counts, sums).

    def imaginary_rows(self, sample):
        return self.prior_rows, self.prior_rows * sample.mean_and_variance()[0]

    def log_normaliser(self, counts, sums):
        return gammaln(counts) - counts * np.log(sums)

    def expected_coefficients(self, counts, sums):
        return digamma(counts) - np.log(sums), -counts / sums

    def draw_parameters(self, counts, sums, rng):
        return {"rates": rng.gamma(counts, 1 / sums)}


@register("dataset", "waits")
@dataclass
class Waits:
    """Something to try it on: 30% quick and 70% slow."""

    n_samples: int = 2000

    def load(self):
        rng = np.random.default_rng(0)
        slow = rng.random(self.n_samples) < 0.7
        waits = rng.exponential(np.where(slow[:, None], [5.0, 8.0], [0.2, 0.5]))
        return Data(waits, columns=("queue", "service"), labels=slow.astype(int))
