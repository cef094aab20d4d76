"""What keeps float32 honest. All of it is done on the host, on K x F numbers."""

from typing import NamedTuple, Self

import numpy as np

from mixpipe.core.features import Features
from mixpipe.core.types import Array

_MAX_CANCELLED = 1e3  # Float32 loses this times 6e-8 in a row's log-density, or in a variance.


class Units(NamedTuple):
    """Powers of two, which cost no digit, that bring numbers near 1 and far from overflow."""

    values: Array
    features: Array
    weight: float

    @classmethod
    def of(cls, sample: Features, mean_weight: float) -> Self:
        sizes = np.sort(np.nan_to_num(np.abs(sample.values - sample.centre)), axis=0)
        middle = (len(sizes) - 1 + (sizes == 0).sum(axis=0)) // 2  # Of those that are not zero.
        values = _power_of_two(sizes[middle, np.arange(len(middle))])
        features = np.r_[1, values, values[sample.pairs].prod(axis=1), np.ones(sample.n_binary)]
        return cls(values, features, float(_power_of_two(mean_weight)))


def _power_of_two(sizes: Array | float) -> Array:
    return np.ldexp(0.5, np.frexp(sizes)[1])


def is_trustworthy(coefficients: Array, sums: Array, sample: Features) -> bool:
    """Whether float32 had digits enough for a pass, judged by the sums that it gave.

    Terms may cancel in the scores of a component's rows, or in the variance that is to come.
    """
    counts, size = sums[:, :1], len(sample.centre)
    terms = np.abs(coefficients * sums).sum(axis=1, keepdims=True)
    squares = np.flatnonzero(sample.pairs[:, 0] == sample.pairs[:, 1])
    first, second = sums[:, 1 + sample.pairs[squares, 0]], sums[:, 1 + size + squares]
    scatter = second - first * (first / np.maximum(counts, 1e-300))
    return bool(
        (terms <= _MAX_CANCELLED * counts).all() and (second <= _MAX_CANCELLED * scatter).all()
    )
