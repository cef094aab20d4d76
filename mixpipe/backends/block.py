"""The pass over one block of rows. A backend maps it over the blocks and adds the results."""

from typing import NamedTuple, cast

import numpy as np

from mixpipe import kernels
from mixpipe.core.backend import Detail, Rows
from mixpipe.core.features import Features
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import Array

UNWEIGHTED = np.empty(0)
_NO_ROOM = np.empty(0, np.int64), np.empty((0, 0))


def expect_block(
    block: Features, weights: Array, scorer: Scorer, log_weights: Array, key: int | None = None
) -> tuple[Array, float]:
    """The block's sums, and its weighted total log-density. Row n draws with key + n."""
    log_weights = log_weights.reshape(-1, log_weights.shape[-1])
    if isinstance(scorer, LinearScorer) and not block.gaps:
        sums, log_density = kernels.linear_pass(
            *block[:5], scorer.coefficients, log_weights, weights, *_NO_ROOM, True, key
        )
    else:
        scores, collect = scorer.score(block._replace(key=key))
        scores, log_density = np.add(scores, log_weights.reshape(-1, 1), order="C"), 0.0
        for model, own in enumerate(scores.reshape(*log_weights.shape, -1)):
            log_density += kernels.softmax(own, weights if key is None else UNWEIGHTED)
            if key is not None:
                kernels.choose(own, weights, key, model)
        sums = collect(scores)
    if block.log_base is not None:
        log_density += len(log_weights) * block.log_base
    return sums, float(weights @ log_density if len(weights) else log_density.sum())


def assign_block(
    block: Features, scorer: Scorer, log_weights: Array, detail: Detail = "responsibilities"
) -> tuple[Array, Array, Array]:
    """Each row's likeliest component and log-density, and the B x K responsibilities."""
    if isinstance(scorer, LinearScorer) and not block.gaps:
        components = np.empty(len(block.values), np.int64)
        shares = np.empty((len(components) * (detail == "responsibilities"), len(log_weights)))
        room = components, shares, detail != "components"
        _, log_density = kernels.linear_pass(
            *block[:5], scorer.coefficients, log_weights[None], UNWEIGHTED, *room, None
        )
    else:
        scores = np.add(scorer.score(block)[0], log_weights[:, None], order="C")
        log_density, shares = kernels.softmax(scores, UNWEIGHTED), scores.T
        components = kernels.likeliest(scores)
    if block.log_base is not None and len(log_density):
        log_density += block.log_base
    return components, log_density, shares


class _OneBlock(NamedTuple):
    block: Features
    weights: Array

    def expect(self, scorer: Scorer, log_weights: Array) -> tuple[Array, float]:
        sums, total = expect_block(self.block, self.weights, scorer, log_weights)
        return scorer.finish(sums), total


def one_block(block: Features, weights: Array) -> Rows:
    """For `evaluate` on so few rows that a backend would cost more than the pass."""
    return cast(Rows, _OneBlock(block, weights))


def one_hot(labels: Array, n_components: int) -> Array:
    """K x B responsibilities."""
    return (labels == np.arange(n_components)[:, None]).astype(float)
