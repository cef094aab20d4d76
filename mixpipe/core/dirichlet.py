"""Dirichlet draws that stay finite however small the concentration."""

import numpy as np

from mixpipe.core.types import Array


def draw_dirichlet(alpha: Array, rng: np.random.Generator) -> Array:
    """One draw along the last axis; in logs, because a Gamma of tiny shape underflows."""
    logs = np.log(rng.standard_gamma(alpha + 1)) - rng.standard_exponential(alpha.shape) / alpha
    shares = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -600))
    return shares / shares.sum(axis=-1, keepdims=True)
