"""Successes in a given number of trials, such as right answers in each part of a test."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logit

from mixpipe import Count, register
from mixpipe.families import ExponentialFamily, Parameter


@register("family", "binomial")
@dataclass
class Binomial(ExponentialFamily):
    trials: Count = 10

    support = "whole numbers from 0 to `trials`"
    parameters = {"chances": Parameter("probability")}

    def supports(self, rows):
        return (rows >= 0) & (rows <= self.trials) & (rows == np.floor(rows))

    def log_base(self, rows):
        return gammaln(self.trials + 1) - gammaln(rows + 1) - gammaln(self.trials - rows + 1)

    def coefficients(self, parameters):
        return self.trials * np.log1p(-parameters["chances"]), logit(parameters["chances"])

    def from_averages(self, averages):
        return {"chances": (averages / self.trials).clip(1e-10, 1 - 1e-10)}

    def means(self, parameters):
        return self.trials * parameters["chances"]

    def sample(self, parameters, labels, rng):
        return rng.binomial(self.trials, parameters["chances"][labels]).astype(float)
