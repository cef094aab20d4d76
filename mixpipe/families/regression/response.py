"""What a regression needs of its response's distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Parameters
from mixpipe.families.regression.design import Cases

RIDGE = 1e-12
"""Holds a coefficient still where a component has no rows that bear on it."""


@dataclass
class Response(ABC):
    """It works on a design with orthonormal columns, so the predictors' units cost no digits."""

    facts: Parameters

    support: ClassVar[str]
    extras: ClassVar[dict[str, Parameter]] = {}
    """Its parameters besides the coefficients."""

    @staticmethod
    @abstractmethod
    def supports(values: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def linked(cases: Cases) -> Array:
        """The response on the scale of the coefficients, kept finite, and less its offset."""

    @staticmethod
    @abstractmethod
    def mean(linear: Array) -> Array:
        """The inverse of the link."""

    @abstractmethod
    def variance(self, means: Array, parameters: Parameters) -> Array: ...

    @abstractmethod
    def encode(self, cases: Cases) -> Features:
        """Its values begin with `standardised`."""

    @abstractmethod
    def scorer(self, parameters: Parameters) -> Scorer: ...

    @abstractmethod
    def statistics(self, block: Features, responsibilities: Array) -> Array: ...

    @abstractmethod
    def estimate(self, statistics: Array, held: Parameters) -> Parameters: ...

    def collapsed(self, parameters: Parameters, counts: Array) -> Array:
        return np.zeros(len(counts), bool)  # No probability is infinite.

    @property
    def n_terms(self) -> int:
        return len(self.facts["root"])

    @cached_property
    def whitener(self) -> Array:
        return np.linalg.inv(self.facts["root"])

    def to_inner(self, coefficients: Array) -> Array:
        return coefficients @ self.facts["root"].T

    def to_outer(self, inner: Array) -> Array:
        return inner @ self.whitener.T

    def standardised(self, cases: Cases) -> Array:
        """B x (P + 1): the orthonormal design, then the residual from one line through all rows."""
        design = cases.design @ self.whitener
        residuals = (self.linked(cases) - design @ self.facts["pooled"]) / self.facts["scale"]
        return np.column_stack([design, np.where(cases.trials > 0, residuals, 0)])


def solved(matrices: Array, vectors: Array) -> Array:
    """For K positive semi-definite systems."""
    ridges = RIDGE * np.trace(matrices, axis1=1, axis2=2) + 1e-200
    matrices = matrices + ridges[:, None, None] * np.eye(vectors.shape[1])
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]
