"""A row of counts, such as a document's words. Its total is given, and is not modelled."""

import numpy as np
from scipy.special import gammaln

from mixpipe import register
from mixpipe.families import ExponentialFamily, Parameter


@register("family", "multinomial")
class Multinomial(ExponentialFamily):
    support, takes_missing = "whole numbers from 0", False
    parameters = {"probabilities": Parameter("simplex", role="probability")}

    def supports(self, rows):
        return np.isfinite(rows) & (rows >= 0) & (rows == np.floor(rows))

    def log_base(self, rows):
        return gammaln(rows.sum(axis=1) + 1) - gammaln(rows + 1).sum(axis=1)

    def coefficients(self, parameters):
        probabilities = parameters["probabilities"]
        return np.zeros(len(probabilities)), np.log(probabilities.clip(1e-300))

    def from_averages(self, averages):
        averages = averages.clip(1e-10)  # A word that a component never had keeps a finite score.
        return {"probabilities": averages / averages.sum(axis=1, keepdims=True)}

    def survey(self, data):
        return {"total": data.sample().mean_and_variance()[0].sum().round()}

    def sample(self, parameters, labels, rng):
        total = int(self.facts.get("total", 100))  # `from_parameters` has no data to survey.
        return rng.multinomial(total, parameters["probabilities"][labels]).astype(float)

    def coordinates(self, sample):
        rows = sample.dense()
        return np.sqrt(rows / rows.sum(axis=1, keepdims=True).clip(1))  # Long rows are like short.
