"""Priors on the mixing weights. Each posterior is a function of the components' counts."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from mixpipe.core.random import draw_dirichlet
from mixpipe.core.types import Array


class WeightPosterior(NamedTuple):
    mean: Array
    mean_log: Array
    divergence: float
    """KL(posterior || prior)."""
    draw: Callable[[np.random.Generator], Array]


def dirichlet(counts: Array, alpha0: float) -> WeightPosterior:
    """PRML 10.58 and 10.66."""
    alpha = alpha0 + counts
    total = alpha.sum()
    mean_log = digamma(alpha) - digamma(total)
    evidence = (
        (gammaln(alpha) - gammaln(alpha0)).sum() + gammaln(alpha0 * len(alpha)) - gammaln(total)
    )
    return WeightPosterior(
        alpha / total, mean_log, counts @ mean_log - evidence, partial(draw_dirichlet, alpha)
    )


def stick_breaking(counts: Array, alpha0: float) -> WeightPosterior:
    """Each component takes a Beta(1, alpha0) share of what is left; the last takes the rest
    (Blei and Jordan 2006).

    The sticks are broken in the order that suits the counts best, so that the ELBO does not
    depend on how the components happen to be numbered.
    """

    def shapes(order: Array) -> tuple[Array, Array]:
        ordered = counts[order]
        return 1 + ordered[:-1], alpha0 + np.cumsum(ordered[:0:-1])[::-1]

    def evidence(order: Array) -> float:
        return (betaln(*shapes(order)) + np.log(alpha0)).sum()

    order = np.argsort(-counts, kind="stable")
    if alpha0 > 1:  # Then the last place is the roomiest, and any component may deserve it.
        order = max((np.r_[order[order != last], last] for last in order), key=evidence)
    taken, left = shapes(order)
    whole, ranks = taken + left, np.argsort(order)

    def broken(fractions: Array) -> Array:
        return (np.r_[fractions, 1] * np.r_[1, np.cumprod(1 - fractions)])[ranks]

    log_taken, log_left = digamma(taken) - digamma(whole), digamma(left) - digamma(whole)
    mean_log = (np.r_[log_taken, 0] + np.r_[0, np.cumsum(log_left)])[ranks]
    divergence = float(counts @ mean_log - evidence(order))
    return WeightPosterior(
        broken(taken / whole), mean_log, divergence, lambda rng: broken(rng.beta(taken, left))
    )
