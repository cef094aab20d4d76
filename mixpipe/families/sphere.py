"""The von Mises-Fisher distribution on the unit sphere of any number of coordinates."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import gammaln, hyp0f1

from mixpipe.core.roots import root
from mixpipe.core.types import Array

# Debye's polynomials u_k(t) / t^k, in t^2 (Abramowitz and Stegun 9.3.9 and 9.3.10).
_DEBYE = (
    np.array([3, -5]) / 24,
    np.array([81, -462, 385]) / 1152,
    np.array([30375, -369603, 765765, -425425]) / 414720,
    np.array([4465125, -94121676, 349922430, -446185740, 185910725]) / 39813120,
)


def log_partition(size: Array | int, kappa: Array) -> Array:
    """ln of the integral of exp(kappa (x_1 - 1)) over the sphere.

    Bessel's function itself underflows at an embedding's order, and fails at a huge argument. There
    its uniform expansion (Abramowitz and Stegun 9.7.7) is good to 1e-11.
    """
    order, kappa = np.broadcast_arrays(np.asarray(size) / 2 - 1, kappa)
    found, small = np.empty(kappa.shape), (order < 50) & (kappa < 200)
    half, z = order[small] + 1, kappa[small]
    found[small] = np.log(2 * hyp0f1(half, z**2 / 4)) + half * np.log(np.pi) - gammaln(half) - z
    if not small.all():
        v, z = order[~small], kappa[~small]
        w = np.hypot(v, z)
        series = sum(polyval((v / w) ** 2, u) * (1 / w) ** k for k, u in enumerate(_DEBYE, 1))
        powers = (v + 0.5) * np.log(2 * np.pi) - v * np.log(v + w) - np.log(w) / 2
        found[~small] = v**2 / (w + z) + powers + np.log1p(series)
    return found


def length_per_concentration(size: Array | int, kappa: Array) -> Array:
    """The length of the mean row, over kappa. It is finite at kappa = 0."""
    return np.exp(log_partition(size + 2, kappa) - log_partition(size, kappa)) / (2 * np.pi)


def concentration(size: int, lengths: Array, most: float) -> Array:
    """That under which the mean row has this length."""
    lengths = lengths.clip(1e-12, 1 - 1e-12)
    start = lengths * (size - lengths**2) / (1 - lengths**2)  # Banerjee and others (2005).

    def excess(logs: Array) -> Array:
        return logs + np.log(length_per_concentration(size, np.exp(logs)) / lengths)

    return np.exp(root(excess, np.log(start), -np.inf, np.log(most)))


def draw(directions: Array, kappa: Array, rng: np.random.Generator) -> Array:
    """A row about each direction, by Wood's (1994) rejection sampler, in terms of 1 - cosine."""
    freedom = directions.shape[1] - 1
    b = freedom / (2 * kappa + np.hypot(2 * kappa, freedom))
    drops, left = np.empty(len(kappa)), np.arange(len(kappa))
    while len(left):
        z, own = rng.beta(freedom / 2, freedom / 2, len(left)), b[left]
        peak, drops[left] = 2 * own / (1 + own), (drop := 2 * own * z / (1 - (1 - own) * z))
        ratio = (peak + drop - peak * drop) / (peak * (2 - peak))
        log_chance = kappa[left] * (peak - drop) + freedom * np.log(ratio)
        left = left[log_chance < -rng.standard_exponential(len(left))]
    across = rng.normal(size=directions.shape)
    across -= np.vecdot(across, directions)[:, None] * directions
    across *= np.sqrt((drops * (2 - drops)).clip(0) / np.vecdot(across, across))[:, None]
    return (1 - drops)[:, None] * directions + across
