"""Counts and successes (Wedel and DeSarbo 1995), by one step of reweighted least squares a pass.

In the linear predictor, none of these log-densities has a third derivative larger than its second.
If Newton's step moves no row's predictor by more than m, then ln(1 + m) / m of that step cannot
lower the likelihood (Bach 2010). Near the maximum, that is the whole step.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, expit, gammaln, zeta

from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.scorer import Collector, Scorer
from mixpipe.core.types import Array, Parameters, unflattened
from mixpipe.families.regression.design import Cases
from mixpipe.families.regression.response import Response, solved

_STARTING_STEPS = 3
_LARGEST = 200.0  # Of a linear predictor, so that its exponential leaves room for sums.
_SIZES = 1e-4, 1e6


@dataclass
class Reweighted(Response):
    """After the count, the statistics are the information X'WX, X'Wz for the working response z,
    and the count times the point at which they were taken. All three can be scaled and merged.
    """

    support = "whole numbers from 0"

    @staticmethod
    def supports(values: Array) -> Array:
        return (values >= 0) & (values < 1e150) & (values == np.floor(values))

    @abstractmethod
    def log_base(self, cases: Cases) -> Array: ...

    @abstractmethod
    def expand(self, linear: Array, cases: Cases, parameters: Parameters) -> tuple[Array, ...]:
        """K x B each: the log-density, its slope in the linear predictor, and its curvature."""

    def extra_sums(
        self, linear: Array, cases: Cases, parameters: Parameters, responsibilities: Array
    ) -> list[Array]:
        return []

    def encode(self, cases: Cases) -> Features:
        values = np.column_stack([self.standardised(cases), *cases[1:]])
        return Features.dense(values)._replace(log_base=self.log_base(cases))

    def scorer(self, parameters: Parameters) -> Scorer:
        return _Scorer(self, parameters)

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        """A few steps on from the least squares of the linked response, as R's `glm` begins."""
        design, residuals = block.values[:, : self.n_terms], block.values[:, self.n_terms]
        weights = responsibilities * (block.values[:, -2] > 0)
        slopes = solved(_information(design, weights), (weights * residuals) @ design)
        inner = self.facts["pooled"] + self.facts["scale"] * slopes
        parameters = {name: np.ones(len(inner)) for name in self.extras}
        parameters["coefficients"] = self.to_outer(inner)
        for _ in range(_STARTING_STEPS + 1):
            scorer = self.scorer(parameters)
            statistics = scorer.finish(scorer.score(block)[1](responsibilities))
            parameters = self.estimate(statistics, {})
        return statistics

    def estimate(self, statistics: Array, held: Parameters) -> Parameters:
        size = self.n_terms
        averages = statistics[:, 1:] / np.maximum(statistics[:, :1], 1e-300)
        own, extras = np.hsplit(averages, [size * (size + 2)])
        information, working, origins = unflattened(own, [(size, size), (size,), (size,)])
        steps = solved(information, working - (information @ origins[:, :, None])[:, :, 0])
        farthest = np.maximum(self._farthest(steps), 1e-100)
        lengths = np.ones(len(steps)) if "coefficients" in held else np.log1p(farthest) / farthest
        coefficients = self.to_outer(origins + lengths[:, None] * steps)
        return {"coefficients": coefficients, **self.estimate_extras(extras, lengths)}

    def estimate_extras(self, averages: Array, lengths: Array) -> Parameters:
        return {}

    def _farthest(self, steps: Array) -> Array:
        """A bound on how far any row's predictor moves: the rows lie in a box, and in a ball."""
        outer, low, high = self.to_outer(steps), self.facts["low"], self.facts["high"]
        in_box = (np.abs(outer @ (low + high)) + np.abs(outer) @ (high - low)) / 2
        return np.minimum(in_box, self.facts["radius"] * np.linalg.norm(steps, axis=1))


@dataclass
class _Scorer(Scorer):
    response: Reweighted
    parameters: Parameters

    def score(self, block: Features) -> tuple[Array, Collector]:
        response, parameters = self.response, self.parameters
        cases = Cases(block.values[:, : response.n_terms], *block.values[:, -3:].T.copy())
        own = response.to_inner(parameters["coefficients"]) @ cases.design.T
        linear = np.minimum(own + cases.offset, _LARGEST)
        scores, slopes, curvatures = response.expand(linear, cases, parameters)

        def collect(responsibilities: Array) -> Array:
            counts, weights = responsibilities.sum(axis=1), responsibilities * curvatures
            return np.column_stack(
                [
                    counts,
                    _information(cases.design, weights).reshape(len(counts), -1),
                    (weights * own + responsibilities * slopes) @ cases.design,
                    counts[:, None] * response.to_inner(parameters["coefficients"]),
                    *response.extra_sums(linear, cases, parameters, responsibilities),
                ]
            )

        return scores, collect


def _information(design: Array, weights: Array) -> Array:
    return np.array([(design.T * each) @ design for each in weights])


@dataclass
class Logistic(Reweighted):
    @staticmethod
    def linked(cases: Cases) -> Array:
        return np.log((cases.response + 0.5) / (cases.trials - cases.response + 0.5)) - cases.offset

    @staticmethod
    def mean(linear: Array) -> Array:
        return expit(linear)

    def variance(self, means: Array, parameters: Parameters) -> Array:
        return means * (1 - means)

    def log_base(self, cases: Cases) -> Array:
        failures = cases.trials - cases.response
        return gammaln(cases.trials + 1) - gammaln(cases.response + 1) - gammaln(failures + 1)

    def expand(self, linear: Array, cases: Cases, parameters: Parameters) -> tuple[Array, ...]:
        odds = np.exp(linear)
        chances, against = odds / (1 + odds), 1 / (1 + odds)
        scores = cases.response * linear - cases.trials * np.log1p(odds)
        slopes = cases.response * against - (cases.trials - cases.response) * chances
        return scores, slopes, cases.trials * chances * against


@dataclass
class LogLinear(Reweighted):
    @staticmethod
    def linked(cases: Cases) -> Array:
        return np.log(cases.response + 0.5) - cases.offset

    @staticmethod
    def mean(linear: Array) -> Array:
        return np.exp(np.minimum(linear, _LARGEST))

    def variance(self, means: Array, parameters: Parameters) -> Array:
        return means

    def log_base(self, cases: Cases) -> Array:
        return -gammaln(cases.response + 1)

    def expand(self, linear: Array, cases: Cases, parameters: Parameters) -> tuple[Array, ...]:
        means = cases.trials * np.exp(linear)
        return cases.response * linear - means, cases.response - means, means


@dataclass
class Overdispersed(LogLinear):
    """The negative binomial. Its size is orthogonal to the coefficients (Lawless 1987), so the
    logarithm of that takes a short Newton step of its own in the same pass.
    """

    extras: ClassVar[dict[str, Parameter]] = {"sizes": Parameter("positive", ())}

    def variance(self, means: Array, parameters: Parameters) -> Array:
        return means + means**2 / parameters["sizes"]

    def expand(self, linear: Array, cases: Cases, parameters: Parameters) -> tuple[Array, ...]:
        sizes, counts = parameters["sizes"].clip(*_SIZES)[:, None], cases.response
        means = cases.trials * np.exp(linear)
        values, indices = np.unique(counts, return_inverse=True)  # Counts repeat.
        rising = gammaln(sizes + values) - gammaln(sizes) - values * np.log(sizes)
        scores = rising[:, indices] + counts * linear - (sizes + counts) * np.log1p(means / sizes)
        damping = sizes / (sizes + means)
        return scores, (counts - means) * damping, means * (1 + counts / sizes) * damping**2

    def extra_sums(
        self, linear: Array, cases: Cases, parameters: Parameters, responsibilities: Array
    ) -> list[Array]:
        """The first two derivatives in the logarithm of the size, and that logarithm."""
        sizes, counts = parameters["sizes"].clip(*_SIZES)[:, None], cases.response
        means = cases.trials * np.exp(linear)
        values, indices = np.unique(counts, return_inverse=True)
        totals = sizes + means
        first = (digamma(sizes + values) - digamma(sizes))[:, indices]
        first += (means - counts) / totals - np.log1p(means / sizes)
        second = (zeta(2, sizes + values) - zeta(2, sizes))[:, indices]
        second += (means / sizes - (means - counts) / totals) / totals
        each = sizes * first, sizes * first + sizes**2 * second, np.log(sizes)
        return [(responsibilities * values).sum(axis=1) for values in each]

    def estimate_extras(self, averages: Array, lengths: Array) -> Parameters:
        """The size waits while the coefficients have far to go."""
        slopes, bends, origins = averages.T
        steps = slopes / np.maximum(np.hypot(bends, slopes), 1e-300)  # Uphill, and at most 1.
        steps = lengths * np.sign(steps) * np.log1p(np.abs(steps))
        return {"sizes": np.exp(origins + steps).clip(*_SIZES)}
