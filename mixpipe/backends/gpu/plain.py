"""The pass in PyTorch's own operations. Nothing here waits for the device."""

from typing import Any

import torch
from torch import Tensor

from mixpipe.backends.gpu.features import TensorFeatures
from mixpipe.backends.gpu.table import WORKING_CELLS, Table, product, weighted_sums
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.source import runs
from mixpipe.core.types import Array

NEGLIGIBLE = -60.0
"""As on the CPU, a responsibility below e to this power of the row's largest is zero."""
_GOLDEN, _FIRST, _SECOND = (
    bits - 2**64 for bits in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def softmax(scores: Tensor) -> Tensor:
    """Normalise M x K x B scores in place, and return the M x B log-densities."""
    peaks = scores.amax(dim=1, keepdim=True)
    scores -= peaks
    scores.masked_fill_(scores < NEGLIGIBLE, -torch.inf).exp_()
    totals = scores.sum(dim=1, keepdim=True)
    scores /= totals
    return (peaks + totals.log())[:, 0]


def _stream(positions: Tensor) -> Tensor:
    """`kernels.keyed.stream`, in the signed integers that PyTorch has."""

    def shifted(bits: Tensor, count: int) -> Tensor:
        return (bits >> count) & (2 ** (64 - count) - 1)

    bits = positions * _GOLDEN
    bits = (bits ^ shifted(bits, 30)) * _FIRST
    bits = (bits ^ shifted(bits, 27)) * _SECOND
    return shifted(bits ^ shifted(bits, 31), 11)


def choose(responsibilities: Tensor, key: int) -> Tensor:
    """The M x K x B draws that `kernels.choose` makes for unweighted rows."""
    models, components, rows = (
        torch.arange(size, device=responsibilities.device) for size in responsibilities.shape
    )
    uniform = _stream(_stream(key + rows) + models[:, None, None]).double() * 2.0**-53
    bounds = responsibilities.cumsum(dim=1)
    # Against their own total, which rounding leaves a little off 1.
    labels = (bounds <= uniform * bounds[:, -1:]).sum(dim=1, keepdim=True)
    return (labels == components[:, None]).to(responsibilities.dtype)


def _responsibilities(scores: Tensor, weights: Tensor, key: int | None) -> tuple[Tensor, Tensor]:
    """Weighted MK x B responsibilities from M x K x B scores, and the total log-density."""
    total = (softmax(scores) * weights).sum(dtype=torch.float64)
    responsibilities = scores if key is None else choose(scores, key)
    return responsibilities.mul_(weights).flatten(0, 1), total


def linear_pass(table: Table, coefficients: Tensor, key: int | None) -> Tensor:
    """The flat sums and then the total, from M x K x F coefficients with the log-weights in."""
    result, sums, total = table.blank_result(coefficients)
    used = coefficients.flatten(0, 1)[:, : table.n_features]
    for start, features, weights in table.expanded(len(used)):
        scores = product(used, features).unflatten(0, coefficients.shape[:2])
        responsibilities, own_total = _responsibilities(
            scores, weights, None if key is None else key + start
        )
        sums += weighted_sums(responsibilities, features)
        total += own_total
    return result


def scored_pass(
    block: TensorFeatures, weights: Tensor, scorer: Scorer, log_weights: Tensor, key: int | None
) -> Tensor:
    """The same for a portable scorer."""
    result: Any = 0
    widest = max(log_weights.numel(), block.values.shape[1], block.flags.shape[1])
    for rows in runs(len(weights), max(1, WORKING_CELLS // widest)):
        scores, collect = _score(scorer, block.at(rows))
        scores = scores.unflatten(0, log_weights.shape) + log_weights[:, :, None]
        responsibilities, total = _responsibilities(
            scores, weights[rows], None if key is None else key + rows.start
        )
        result = result + torch.hstack([collect(responsibilities).flatten(), total])
    return result


def assign(block: TensorFeatures, scorer: Scorer, log_weights: Array) -> tuple[Tensor, Tensor]:
    """Each row's log-density, and the B x K responsibilities."""
    if isinstance(scorer, LinearScorer):
        scorer = LinearScorer(scorer.coefficients)  # A subclass's own `score` is for missing cells.
    scores = _score(scorer, block)[0] + block.place(log_weights[:, None])
    return softmax(scores[None])[0], scores.T


def _score(scorer: Scorer, block: Any) -> tuple[Any, Any]:
    """Scorers are annotated for NumPy."""
    return scorer.score(block)
