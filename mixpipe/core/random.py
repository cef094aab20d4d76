"""Random draws that NumPy lacks."""

import numpy as np

from mixpipe.core.types import Array


def new_key(rng: np.random.Generator) -> int:
    """For the kernels whose random numbers are keyed."""
    return int(rng.random() * 2**53)


def draw_dirichlet(alpha: Array, rng: np.random.Generator) -> Array:
    """One along the last axis; in logs, because a Gamma of tiny shape underflows."""
    logs = np.log(rng.standard_gamma(alpha + 1)) - rng.standard_exponential(alpha.shape) / alpha
    shares = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -600))
    return shares / shares.sum(axis=-1, keepdims=True)
