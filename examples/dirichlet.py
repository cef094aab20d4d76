"""Rows of shares that sum to 1, such as the parts of a budget."""

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from mixpipe import register
from mixpipe.families import GeneralFamily, Parameter


@register("family", "dirichlet")
class Dirichlet(GeneralFamily):
    support = "rows of positive shares that sum to 1"
    parameters = {"shapes": Parameter("positive")}

    def supports(self, rows):
        return (rows > 0).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) < 1e-6)

    def log_density(self, parameters, rows):
        shapes = parameters["shapes"]
        offsets = gammaln(shapes.sum(axis=1)) - gammaln(shapes).sum(axis=1)
        return offsets[:, None] + (shapes - 1) @ np.log(rows).T

    def sums(self, parameters, rows, responsibilities):
        return [responsibilities @ np.log(rows)]

    def update(self, averages, previous):
        """One step of Minka's (2000) fixed-point iteration."""
        shapes = previous["shapes"]
        targets = digamma(shapes.sum(axis=1, keepdims=True)) + averages[0]
        for _ in range(8):  # Newton's method inverts the digamma function.
            shapes = shapes * np.exp((targets - digamma(shapes)) / (shapes * polygamma(1, shapes)))
        return {"shapes": shapes}

    def sample(self, parameters, labels, rng):
        draws = rng.gamma(parameters["shapes"][labels])
        return draws / draws.sum(axis=1, keepdims=True)
