"""Random numbers that depend on a key and a row's number alone, not on threads or blocks."""

from math import factorial

import numpy as np

from mixpipe.kernels.exponential import log_from_one
from mixpipe.kernels.jit import Array, inlined, inner, kernel

_GOLDEN, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_SINE_SERIES = tuple((-1) ** term / factorial(2 * term + 1) for term in range(10, -1, -1))
_FEW_REPEATS = 200


@inner
def stream(key: int, index: int) -> np.int64:
    """A new key: SplitMix64's output at position key + index (Steele, Lea and Flood 2014)."""
    bits = np.uint64(key + index) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))


@inner
def uniform(key: int, index: int) -> float:
    return stream(key, index) * 2.0**-53


@inlined
def normal(key: int, index: int) -> float:
    """Box and Muller's (1958), by series that vectorise."""
    angle, sine = np.pi * (uniform(key, 2 * index + 1) - 0.5), 0.0
    for coefficient in _SINE_SERIES:
        sine = sine * (angle * angle) + coefficient
    return np.sqrt(2 * log_from_one(1 / (1 - uniform(key, 2 * index)))) * sine * angle


@kernel
def choose(responsibilities: Array, weights: Array, key: int, model: int) -> None:
    """Replace K x B responsibilities with how many of each row's repeats each component draws.

    Row n uses key + n. A weight's fraction is one more repeat, which counts for that fraction.
    """
    n_components, n_rows = responsibilities.shape
    if not len(weights):
        left = np.empty(n_rows)
        for n in range(n_rows):
            left[n] = uniform(stream(key, n), model)
        for k in range(n_components):
            for n in range(n_rows):
                responsibility = responsibilities[k, n]
                responsibilities[k, n] = (left[n] >= 0) & (left[n] < responsibility)
                left[n] -= responsibility
        return
    drawn = np.empty(n_components)
    for n in range(n_rows):
        own, weight = stream(stream(key, n), model), weights[n]
        drawn.fill(0.0)
        if weight > _FEW_REPEATS:  # One binomial for each component, and not one draw a repeat.
            np.random.seed(stream(own, -1) & 0xFFFFFFFF)  # noqa: NPY002  (Numba's, one a thread.)
            repeats, rest = np.int64(weight), 1.0
            for k in range(n_components):
                responsibility = responsibilities[k, n]
                chance = responsibility / rest if rest > responsibility * (1 + 1e-12) else 1.0
                drawn[k] = np.random.binomial(repeats, chance)  # noqa: NPY002
                repeats, rest = repeats - np.int64(drawn[k]), rest - responsibility
            weight %= 1
        for repeat in range(np.int64(np.ceil(weight))):
            k, point = 0, uniform(own, repeat)
            while k < n_components - 1 and point >= responsibilities[k, n]:
                k, point = k + 1, point - responsibilities[k, n]
            drawn[k] += min(1.0, weight - repeat)
        for k in range(n_components):
            responsibilities[k, n] = drawn[k]
