"""A softmax over components, with an exp and a log that vectorise (libm's do not)."""

import math

import numpy as np

from mixpipe.kernels.jit import Array, inlined, inner, kernel

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_NEGLIGIBLE = -60.0  # Flushed to zero: no slow subnormal numbers, and rows that can be skipped.


@inner
def _exp(x: float) -> float:
    """e**x for x <= 0, as 2**n * e**r with |r| <= ln(2) / 2."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < _NEGLIGIBLE else series * power


@inlined
def log_from_one(x: float) -> float:
    """ln(x) for x >= 1, as n ln(2) + 2 atanh((m - 1) / (m + 1)) with x = 2**n * m."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _ROOT_HALF) >> 52
    mantissa = np.int64(bits - (n << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(n) * math.log(2) + series * ratio + (x - x)  # The last term keeps a NaN.


@inner
def normalise(scores: Array, weights: Array, log_density: Array, totals: Array) -> None:
    """Turn K x B scores into responsibilities times row weights (if any), in place."""
    n_components, n_rows = scores.shape
    for n in range(n_rows):
        log_density[n] = -np.inf
        totals[n] = 0.0
    for k in range(n_components):
        for n in range(n_rows):
            log_density[n] = scores[k, n] if scores[k, n] > log_density[n] else log_density[n]
    for k in range(n_components):
        for n in range(n_rows):
            scores[k, n] = _exp(scores[k, n] - log_density[n])
            totals[n] += scores[k, n]
    for n in range(n_rows):
        log_density[n] += log_from_one(totals[n])
        totals[n] = 1 / totals[n]
    for n in range(len(weights)):
        totals[n] *= weights[n]
    for k in range(n_components):
        for n in range(n_rows):
            scores[k, n] *= totals[n]


@kernel
def softmax(scores: Array, weights: Array) -> Array:
    """Normalise K x B scores in place, and return each row's log-sum-exp."""
    log_density = np.empty(scores.shape[1])
    normalise(scores, weights, log_density, np.empty(scores.shape[1]))
    return log_density


@inner
def find_largest(responsibilities: Array, indices: Array, best: Array) -> None:
    for n in range(len(indices)):
        indices[n], best[n] = 0, -np.inf
    for k in range(len(responsibilities)):
        for n in range(len(indices)):
            indices[n] = k if responsibilities[k, n] > best[n] else indices[n]
            best[n] = responsibilities[k, n] if responsibilities[k, n] > best[n] else best[n]


@kernel
def likeliest(responsibilities: Array) -> Array:
    """The argmax down K x B responsibilities, at which NumPy is slow."""
    indices = np.empty(responsibilities.shape[1], np.int64)
    find_largest(responsibilities, indices, np.empty(len(indices)))
    return indices
