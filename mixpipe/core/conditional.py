"""A family that models a response given predictors, and says nothing of the predictors."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.features import Features
from mixpipe.core.types import Array, Parameters

CANNOT_IMPUTE = (
    "A regression cannot impute, because it has no model of its predictors. "
    "predict_response gives the expected response where that is missing."
)


@dataclass
class ConditionalFamily(Family):
    """It names its own columns, and ignores the others. A covariate may be among them.

    A row that lacks any of them has density 1, and no weight in a fit.
    """

    takes_missing = True

    @property
    @abstractmethod
    def named_columns(self) -> tuple[str, ...]:
        """Known without data. They become its `columns`, in this order."""

    @property
    @abstractmethod
    def predictors(self) -> tuple[str, ...]:
        """The columns that the expected response depends on."""

    @property
    @abstractmethod
    def factors(self) -> tuple[str, ...]:
        """The predictors that have levels, with nothing between them."""

    @property
    @abstractmethod
    def response_name(self) -> str: ...

    @property
    @abstractmethod
    def terms(self) -> list[str]:
        """What each of a component's `coefficients` multiplies."""

    @abstractmethod
    def observed_response(self, rows: Array) -> Array:
        """One number for each row, or NaN."""

    @abstractmethod
    def expected_response(self, parameters: Parameters, rows: Array) -> Array:
        """K x B, with NaN for a row that lacks a predictor."""

    @abstractmethod
    def typical_response(self, parameters: Parameters) -> tuple[Array, Array]:
        """Each component's mean and variance, with every term at its average."""

    @abstractmethod
    def partition(
        self, block: Features, weights: Array, n_components: int, rng: np.random.Generator
    ) -> Array:
        """A label for each row, to start from. Curves that cross are no clusters to k-means."""

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        raise MixpipeError(
            "A regression cannot draw rows, because it has no model of its predictors. "
            "predict_response gives the expected response for predictors of your own."
        )

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        raise MixpipeError(CANNOT_IMPUTE)

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        raise MixpipeError(
            "A regression has no marginal or conditional, because it has no model of its "
            "predictors. Use predict_response."
        )


def named_columns(family: object) -> tuple[str, ...]:
    """Empty for a family that takes whatever columns it is given."""
    return family.named_columns if isinstance(family, ConditionalFamily) else ()
