"""Rows drawn from a known Gaussian mixture."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.options import as_array
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count, Numbers, Parameters, Whole


@dataclass
class Synthetic:
    """Without `means`, the subclass's example; with them, equal weights and unit variances."""

    n_samples: Count = 1000
    weights: Numbers = None
    means: Numbers = None
    covariances: Numbers = None
    seed: Whole = 0

    columns: ClassVar[tuple[str, ...]]
    example: ClassVar[dict[str, Numbers]]

    def __post_init__(self) -> None:
        self.truth()

    def truth(self) -> Parameters:
        """The generating parameters, checked and in their full shapes."""
        defaults = self.example if self.means is None else {"weights": None, "covariances": 1.0}
        given = {name: value for name in self.example if (value := getattr(self, name)) is not None}
        values = defaults | given
        means = _means(values["means"], len(self.columns))
        return {
            "weights": _weights(values["weights"], len(means)),
            "means": means,
            "covariances": _covariances(values["covariances"], *means.shape),
        }

    def load(self) -> Data:
        truth = self.truth()
        generator = np.random.default_rng(self.seed)
        # Each component gets its exact share of the rows, so small samples show the stated weights.
        quantiles = (np.arange(self.n_samples) + 0.5) / self.n_samples
        labels = generator.permutation(np.searchsorted(np.cumsum(truth["weights"]), quantiles))
        rows = generator.standard_normal((self.n_samples, len(self.columns)))
        for component, factor in enumerate(np.linalg.cholesky(truth["covariances"])):
            members = labels == component
            rows[members] = rows[members] @ factor.T + truth["means"][component]
        return Data(rows, self.columns, labels=labels, truth=truth)


@register("dataset", "synthetic_1d")
class Synthetic1D(Synthetic):
    """One column from a Gaussian mixture; by default 40% N(1, 1) and 60% N(-1, 1)."""

    columns = ("x",)
    example: ClassVar = {"weights": [0.4, 0.6], "means": [1.0, -1.0], "covariances": 1.0}


@register("dataset", "synthetic_2d")
class Synthetic2D(Synthetic):
    """Two columns from a Gaussian mixture; by default three differently shaped clusters."""

    columns = ("x", "y")
    example: ClassVar = {
        "weights": [0.45, 0.35, 0.2],
        "means": [[0.0, 0.0], [4.5, 0.5], [1.5, 4.0]],
        "covariances": [
            [[1.0, 0.6], [0.6, 0.8]],
            [[0.5, -0.3], [-0.3, 1.2]],
            [[0.7, 0.0], [0.0, 0.25]],
        ],
    }


def _means(value: Numbers, n_columns: int) -> Array:
    means = as_array("dataset.means", value)
    if n_columns == 1 and means.ndim < 2:
        means = means.reshape(-1, 1)
    if means.shape[1:] != (n_columns,) or not means.size:
        example = "[1,-1]" if n_columns == 1 else "[[0,0],[3,1]]"
        raise MixpipeError(f"dataset.means must list one mean per component, as in {example}.")
    return means


def _weights(value: Numbers, n_components: int) -> Array:
    if value is None:
        return np.full(n_components, 1 / n_components)
    weights = as_array("dataset.weights", value)
    if weights.shape != (n_components,):
        raise MixpipeError(f"dataset.weights must list {n_components} numbers, one per mean.")
    if (weights < 0).any() or not weights.any():
        raise MixpipeError("dataset.weights must be at least 0, and not all 0.")
    return weights / weights.sum()


def _covariances(value: Numbers, n_components: int, n_columns: int) -> Array:
    covariances = as_array("dataset.covariances", value)
    matrix = (n_columns, n_columns)
    if covariances.shape in ((), (n_components,)) or (
        n_columns == 1 and covariances.shape == (n_components, 1)
    ):
        covariances = covariances.reshape(-1, 1, 1) * np.eye(n_columns)
    elif covariances.shape not in (matrix, (n_components, *matrix)):
        raise MixpipeError(
            f"dataset.covariances must be a variance or a {n_columns} x {n_columns} matrix, "
            f"or a list of {n_components} of either, one per mean."
        )
    covariances = np.broadcast_to(covariances, (n_components, *matrix)).copy()
    symmetric = np.allclose(covariances, covariances.mT, atol=0)
    if not symmetric or np.linalg.eigvalsh(covariances).min() <= 0:
        raise MixpipeError("dataset.covariances must be symmetric and positive definite.")
    return covariances
