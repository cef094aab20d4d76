"""The pass over one block of rows. A backend maps it over the blocks and adds the results."""

from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from mixpipe import kernels
from mixpipe.core.backend import Detail, Rows
from mixpipe.core.features import Features
from mixpipe.core.mixing import MixingScorer
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import Array

UNWEIGHTED = np.empty(0)
_NO_PRIORS = np.empty((0, 0))
_NO_ROOM = np.empty(0, np.int64), np.empty((0, 0))


def expect_block(
    block: Features, weights: Array, scorer: Scorer, log_weights: Array, key: int | None = None
) -> tuple[Array, float]:
    """The block's sums, and its weighted total log-density. Row n draws with key + n."""
    log_weights = log_weights.reshape(-1, log_weights.shape[-1])
    if isinstance(scorer, MixingScorer):
        log_priors, collect = scorer.log_priors(block, log_weights)
        sums, log_density = _pass(block, weights, scorer.components, log_weights, log_priors, key)
        sums = np.hstack([sums, collect(log_priors)])
    else:
        sums, log_density = _pass(block, weights, scorer, log_weights, None, key)
    return sums, float(weights @ log_density if len(weights) else log_density.sum())


def _pass(
    block: Features,
    weights: Array,
    scorer: Scorer,
    log_weights: Array,
    log_priors: Array | None,
    key: int | None,
    collecting: bool = True,
) -> tuple[Array, Array]:
    """Score, add within subjects, add the log prior, take the softmax, and collect.

    Each row's M x K x B `log_priors`, if any, take the place of the log weights and are replaced
    by its responsibilities. A further component among them has no score but that, and no sums.
    """
    (n_models, size), sums = log_weights.shape, _NO_PRIORS
    if _is_fused(scorer, block):
        coefficients, table = scorer.coefficients, _NO_PRIORS
        if log_priors is not None:
            log_weights, table = (
                np.zeros(log_priors.shape[:2]),
                log_priors.reshape(-1, len(block.values)),
            )
            coefficients = _padded(coefficients, log_weights.shape)
        sums, log_density = kernels.linear_pass(
            *block[:5], coefficients, log_weights, table, weights, *_NO_ROOM, True, key
        )
        if log_priors is not None:
            sums = _unpadded(sums, n_models, size)
    else:
        scores, collect = scorer.score(block._replace(key=key))
        if log_priors is None:
            scores = np.ascontiguousarray(scores).reshape(n_models, size, -1)
            found = scores + log_weights[:, :, None]
        else:
            found = log_priors
            found[:, :size] += scores.reshape(n_models, size, -1)
        log_density = _normalise(found, scores, block.subjects, weights, key)
        if collecting:
            sums = collect(found[:, :size].reshape(n_models * size, -1))
    if block.log_base is not None:
        log_density += n_models * block.log_base
    return sums, log_density


def _is_fused(scorer: Scorer, block: Features) -> TypeGuard[LinearScorer]:
    return isinstance(scorer, LinearScorer) and block.is_plain and block.subjects is None


def _normalise(
    found: Array, scores: Array, subjects: Array | None, weights: Array, key: int | None
) -> Array:
    """From M x K x B scores with their log priors to weighted responsibilities, in place."""
    if subjects is not None:
        # A subject has the prior, the weight and the log-density of its first row.
        size, lengths = scores.size // found[:, 0].size, np.diff(subjects, append=found.shape[2])
        scores, joint = scores.reshape(len(found), size, -1), found.take(subjects, axis=2)
        joint[:, :size] += np.add.reduceat(scores, subjects, axis=2) - scores[:, :, subjects]
        log_density = np.zeros(found.shape[2])
        log_density[subjects] = _normalise(
            joint, joint, None, weights[subjects] if len(weights) else weights, key
        )
        found[:] = joint.repeat(lengths, axis=2)
        return log_density
    total: Any = 0.0
    for model, own in enumerate(found):
        total += kernels.softmax(own, weights if key is None else UNWEIGHTED)
        if key is not None:
            kernels.choose(own, weights, key, model)
    return total


def _padded(lines: Array, shape: tuple[int, ...]) -> Array:
    """MK x F, with zeros for the further components of each of the M models."""
    padded = np.zeros((*shape, lines.shape[1]))
    padded[:, : len(lines) // shape[0]] = lines.reshape(shape[0], -1, lines.shape[1])
    return padded.reshape(-1, lines.shape[1])


def _unpadded(lines: Array, n_models: int, size: int) -> Array:
    return lines.reshape(n_models, -1, lines.shape[1])[:, :size].reshape(n_models * size, -1)


def assign_block(
    block: Features, scorer: Scorer, log_weights: Array, detail: Detail = "responsibilities"
) -> tuple[Array, Array, Array]:
    """Each row's likeliest component and log-density, and the B x K responsibilities."""
    size, models = len(log_weights), log_weights[None]
    if _is_fused(scorer, block):  # The kernel then skips what is not wanted.
        components = np.empty(len(block.values), np.int64)
        responsibilities = np.empty((len(components) * (detail == "responsibilities"), size))
        room = components, responsibilities, detail != "components"
        _, log_density = kernels.linear_pass(
            *block[:5], scorer.coefficients, models, _NO_PRIORS, UNWEIGHTED, *room, None
        )
        if block.log_base is not None and len(log_density):
            log_density += block.log_base
        return components, log_density, responsibilities
    if isinstance(scorer, MixingScorer):
        found = scorer.log_priors(block, models)[0]
        scorer = scorer.components
    else:
        found = models[:, :, None].repeat(len(block.values), axis=2)
    log_density = _pass(block, UNWEIGHTED, scorer, models, found, None, collecting=False)[1]
    components = kernels.likeliest(found[0])
    return np.where(components < size, components, -1), log_density, found[0].T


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
