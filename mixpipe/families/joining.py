"""Several families' features, scorers and priors as one. Linear ones share one fused pass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixpipe.core.family import Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.scorer import Collector, LinearScorer, Scorer
from mixpipe.core.types import Array, Parameters


class Part(NamedTuple):
    name: str
    family: Family
    places: Array
    """Where its columns are among all of them."""
    prefix: str

    def named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {self.prefix + key: value for key, value in values.items()}

    def own(self, values: dict[str, Any]) -> dict[str, Any]:
        prefix = self.prefix
        return {
            key[len(prefix) :]: value for key, value in values.items() if key.startswith(prefix)
        }


def side_by_side(statistics: list[Array]) -> Array:
    """Each part's begin with the count, so the whole does too."""
    return np.concatenate(statistics, axis=1)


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
        gaps=next((block.gaps for block in blocks if block.gaps), None),
        parts=tuple(blocks),
    )


class Joiner:
    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.blocks = [part.family.encode(np.empty((0, len(part.places)))) for part in parts]

    def split(self, statistics: Array) -> list[Array]:
        return [statistics[:, start:stop] for start, stop in self._spans]

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        each = zip(self.parts, self.blocks, strict=True)
        widths = [part.family.statistics(block, np.empty((1, 0))).shape[1] for part, block in each]
        return list(zip(np.cumsum([0, *widths]).tolist(), np.cumsum(widths).tolist(), strict=False))

    @cached_property
    def _feature_places(self) -> list[Array]:
        """Where each part's features are among those of `joined`."""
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
        places = self._feature_places
        coefficients = np.zeros(
            (len(linear[0].coefficients), 1 + sum(len(own) - 1 for own in places))
        )
        for scorer, own in zip(linear, places, strict=True):
            coefficients[:, own] += scorer.coefficients
        return _Fused(coefficients, scorers, places)

    def prior(self, priors: list[Prior]) -> Prior:
        return _Priors(self, list(zip(self.parts, priors, strict=True)))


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
        return scores, lambda shares: block.library.hstack([each(shares) for each in collectors])

    def finish(self, sums: Array) -> Array:
        statistics = []
        for scorer, block in zip(self.scorers, self.empty_blocks, strict=True):
            scores, collect = scorer.score(block)
            own, sums = np.hsplit(sums, [collect(scores).shape[1]])
            statistics.append(scorer.finish(own.copy()))
        return side_by_side(statistics)


@dataclass
class _Fused(LinearScorer):
    scorers: list[Scorer]
    places: list[Array]

    def score(self, block: Features) -> tuple[Array, Collector]:
        scores, collectors = _score_parts(self.scorers, block)

        def collect(shares: Array) -> Array:
            sums = np.empty(self.coefficients.shape)
            for collector, own in zip(collectors, self.places, strict=True):
                sums[:, own] = collector(shares)
            return sums

        return scores, collect

    def finish(self, sums: Array) -> Array:
        each = zip(self.scorers, self.places, strict=True)
        return side_by_side([scorer.finish(sums.take(own, axis=1)) for scorer, own in each])


@dataclass
class _Priors(Prior):
    joiner: Joiner
    priors: list[tuple[Part, Prior]]

    def update(self, statistics: Array) -> Parameters:
        each = zip(self.priors, self.joiner.split(statistics), strict=True)
        return {
            key: value
            for (part, prior), own in each
            for key, value in part.named(prior.update(own)).items()
        }

    def expect(self, posterior: Parameters) -> tuple[Scorer, float]:
        each = [prior.expect(part.own(posterior)) for part, prior in self.priors]
        return self.joiner.scorer([scorer for scorer, _ in each]), sum(cost for _, cost in each)

    def point(self, posterior: Parameters) -> Parameters:
        each = (part.named(prior.point(part.own(posterior))) for part, prior in self.priors)
        return {key: value for point in each for key, value in point.items()}
