"""Several families' features, scorers and priors as one. Linear ones share one fused pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from mixpipe.core.family import Prior
from mixpipe.core.features import Features
from mixpipe.core.mixing import MixingScorer, Term
from mixpipe.core.part import Part
from mixpipe.core.scorer import Collector, LinearScorer, Scorer
from mixpipe.core.types import Array, Parameters


def joined(blocks: list[Features]) -> Features:
    """All the values, then all the products, then all the binary columns."""
    n_rows = len(blocks[0].values)
    pairs, rows, ones, n_values, n_binary = [], [np.empty(0, int)], [np.empty(0, np.uint32)], 0, 0
    for block in blocks:
        pairs.append(block.pairs + n_values)
        if len(block.ones):
            rows.append(np.repeat(np.arange(n_rows), np.diff(block.starts)))
            ones.append(block.ones + np.uint32(n_binary))
        n_values, n_binary = n_values + block.values.shape[1], n_binary + block.n_binary
    owners = np.concatenate(rows)
    bases = [block.log_base for block in blocks if block.log_base is not None]
    values, centre = np.hstack([b.values for b in blocks]), np.hstack([b.centre for b in blocks])
    return Features.dense(values, centre, np.vstack(pairs))._replace(
        starts=np.r_[0, np.bincount(owners, minlength=n_rows).cumsum()],
        ones=np.concatenate(ones)[np.argsort(owners, kind="stable")],
        n_binary=n_binary,
        log_base=np.sum(bases, axis=0) if bases else None,
        missing=next((block.missing for block in blocks if block.missing), None),
        absent=next((block.absent for block in blocks if block.absent is not None), None),
        parts=tuple(blocks),
    )


@dataclass(eq=False)
class Layout:
    """Where each part's features and statistics lie among all of them."""

    parts: list[Part]

    @cached_property
    def blocks(self) -> list[Features]:
        return [part.family.encode(np.empty((0, len(part.indices)))) for part in self.parts]

    @cached_property
    def width(self) -> int:
        with np.errstate(all="ignore"):  # Only the shapes matter.
            blocks = [part.family.encode(np.ones((1, len(part.indices)))) for part in self.parts]
        # Of binary features, few are 1 in any row.
        each = (b.values.shape[1] + len(b.pairs) + b.n_binary // 8 for b in blocks)
        return max(1, sum(each))

    def split(self, statistics: Array) -> list[Array]:
        return [statistics[:, start:stop] for start, stop in self._spans]

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        each = zip(self.parts, self.blocks, strict=True)
        widths = [part.family.statistics(block, np.empty((1, 0))).shape[1] for part, block in each]
        return list(pairwise(np.cumsum([0, *widths]).tolist()))

    @cached_property
    def _joint(self) -> "Joint":
        return Joint(self.blocks)

    def scorer(self, scorers: list[Scorer]) -> Scorer:
        return self._joint.scorer(scorers) if self.parts[0].prefix else scorers[0]


@dataclass(eq=False)
class Joint:
    """Makes one scorer for blocks that are `joined`, from empty blocks of the same kinds."""

    blocks: list[Features]

    @cached_property
    def _feature_indices(self) -> list[Array]:
        counts = np.array([(b.values.shape[1], len(b.pairs), b.n_binary) for b in self.blocks])
        ends = 1 + counts.T.cumsum().reshape(3, -1).T
        return [
            np.hstack([0, *map(np.arange, end - count, end)])
            for count, end in zip(counts, ends, strict=True)
        ]

    def scorer(self, scorers: list[Scorer]) -> Scorer:
        linear = [scorer for scorer in scorers if isinstance(scorer, LinearScorer)]
        if len(linear) < len(scorers):
            return _Sum(scorers, self.blocks)
        indices = self._feature_indices
        n_features = 1 + sum(len(own) - 1 for own in indices)
        coefficients = np.zeros((len(linear[0].coefficients), n_features))
        for scorer, own in zip(linear, indices, strict=True):
            coefficients[:, own] += scorer.coefficients
        return _Fused(coefficients, scorers, indices)


def _score_parts(scorers: list[Scorer], block: Features) -> tuple[Array, tuple[Collector, ...]]:
    each = zip(scorers, block.parts, strict=True)
    scores, collectors = zip(
        *(scorer.score(own._replace(key=block.key)) for scorer, own in each), strict=True
    )
    return sum(scores[1:], scores[0]), collectors


@dataclass
class _Sum(Scorer):
    scorers: list[Scorer]
    empty_blocks: list[Features]

    @property
    def portable(self) -> bool:
        return all(scorer.portable for scorer in self.scorers)

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores, collectors = _score_parts(self.scorers, block)
        return scores, lambda responsibilities: block.library.hstack(
            [each(responsibilities) for each in collectors]
        )

    def finish(self, sums: Array) -> Array:
        statistics = []
        for scorer, block in zip(self.scorers, self.empty_blocks, strict=True):
            scores, collect = scorer.score(block)
            own, sums = np.hsplit(sums, [collect(scores).shape[1]])
            statistics.append(scorer.finish(own.copy()))
        return np.hstack(statistics)


@dataclass
class _Fused(LinearScorer):
    scorers: list[Scorer]
    indices: list[Array]

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores, collectors = _score_parts(self.scorers, block)

        def collect(responsibilities: Array) -> Array:
            sums = np.empty(self.coefficients.shape)
            for collector, own in zip(collectors, self.indices, strict=True):
                sums[:, own] = collector(responsibilities)
            return sums

        return scores, collect

    def finish(self, sums: Array) -> Array:
        each = zip(self.scorers, self.indices, strict=True)
        return np.hstack([scorer.finish(sums.take(own, axis=1)) for scorer, own in each])


class _Whole(Protocol):
    parts: list[Part]
    terms: tuple[Term, ...]
    layout: Layout

    def by_part(self, statistics: Array) -> Iterator[tuple[Part, Array]]: ...
    def by_term(self, statistics: Array) -> Iterator[tuple[Term, Array]]: ...


@dataclass
class JointPrior(Prior):
    """Independent priors: one for each part, and for each term that has parameters."""

    whole: _Whole
    of_parts: list[Prior]
    of_terms: list[Prior | None]

    def _parts(self) -> Iterator[tuple[Part, Prior]]:
        return zip(self.whole.parts, self.of_parts, strict=True)

    def update(self, statistics: Array) -> Parameters:
        posterior: Parameters = {}
        for (part, own), prior in zip(self.whole.by_part(statistics), self.of_parts, strict=True):
            posterior |= part.named(prior.update(own))
        for (_, own), other in zip(self.whole.by_term(statistics), self.of_terms, strict=True):
            posterior |= other.update(own) if other else {}
        return posterior

    def expect(self, posterior: Parameters) -> tuple[Scorer, float]:
        parts = [prior.expect(part.own(posterior)) for part, prior in self._parts()]
        terms = [prior.expect(posterior) for prior in self.of_terms if prior]
        scorer = self.whole.layout.scorer([scorer for scorer, _ in parts])
        if self.whole.terms:
            expected = {name: values for own, _ in terms for name, values in own.items()}
            scorer = MixingScorer(scorer, self.whole.terms, expected)
        return scorer, sum(divergence for _, divergence in parts + terms)

    def point(self, posterior: Parameters) -> Parameters:
        return self._gathered("point", posterior)

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        return self._gathered("draw", posterior, rng)

    def _gathered(self, method: str, posterior: Parameters, *arguments: object) -> Parameters:
        parameters: Parameters = {}
        for part, prior in self._parts():
            parameters |= part.named(getattr(prior, method)(part.own(posterior), *arguments))
        for prior in filter(None, self.of_terms):
            parameters |= getattr(prior, method)(posterior, *arguments)
        return parameters
