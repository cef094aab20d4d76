"""Choosing the number of components and the family's variant. Neighbours start each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixpipe.algorithms.starts import Starts
from mixpipe.core.data import Data
from mixpipe.core.types import Array
from mixpipe.search.climbing import Climb, race
from mixpipe.search.criteria import Scores, score
from mixpipe.search.moves import best_start, has_room, improved, restarts
from mixpipe.search.proposals import Proposals

_ALWAYS_TRIED = 9
_BEYOND_BEST = 3  # How many larger sizes must lose before the range stops growing.
_FINALISTS = 3
_STEPS = 12


@dataclass
class Candidate:
    starts: Starts
    climb: Climb
    scores: Scores
    polished: bool = False

    @property
    def size(self) -> int:
        return len(self.climb.state.statistics)

    def proposals(self) -> Proposals:
        return Proposals(self.starts, self.climb.state)


@dataclass
class Selection:
    """A table of the best fit found for each size and variant."""

    variants: dict[str, Starts]
    sizes: range
    criterion: str
    init: Any
    search: bool
    unseen: Data | None
    rng: np.random.Generator
    report: Callable[[str], object]
    table: dict[tuple[int, str], Candidate] = field(default_factory=dict)

    def run(self) -> Candidate:
        if self.criterion == "elbo":
            for label in self.variants:
                self._prune(label)
        else:
            self._survey()
            while waiting := [c for c in self.leaders()[:_FINALISTS] if not c.polished]:
                self._polish(waiting[0])
        return self.leaders()[0]

    def leaders(self) -> list[Candidate]:
        """The best first. Variants that coincide tie, and the simplest of them wins."""
        candidates = list(self.table.values())
        costs = [candidate.scores.cost(self.criterion) for candidate in candidates]
        lowest, grain = min(costs)[1], 1e-6 if self.criterion == "held_out" else 1e-3
        keys = [(collapsed, (cost - lowest) // grain) for collapsed, cost in costs]
        return [candidates[i] for i in sorted(range(len(keys)), key=keys.__getitem__)]

    def _prune(self, label: str) -> None:
        """Start with more components than are needed, and with more again if all are used."""
        starts, size = self.variants[label], max(self.sizes[0], min(10, self.sizes[-1]))
        while True:
            self.report(f"up to {size} components {label}")
            climb = Climb(starts.problem, starts.algorithm, starts.make(self.init, size, self.rng))
            if self.search:
                climb = improved(starts, best_start(starts, self.init, size, self.rng), self.rng)
            self._enter(label, climb.finish())
            if self.table[size, label].scores.n_components < size or size == self.sizes[-1]:
                return
            size = min(2 * size, self.sizes[-1])

    def _survey(self) -> None:
        """Fit ever larger sizes roughly, each from the leader of the size before."""
        size, leader, losses = self.sizes[0], None, 0
        while True:
            self.report(f"{size} components")
            labels = [label for label, starts in self.variants.items() if has_room(starts, size)]
            if not labels and leader:
                return
            labels = labels or list(self.variants)
            first = leader.scores.covariance if leader else labels[-1]
            first = first if first in labels else labels[-1]
            starts = self.variants[first]
            climbs = [
                Climb(starts.problem, starts.algorithm, starts.make(self.init, size, self.rng))
            ]
            if leader:
                climbs += self._climbs(first, self._grown(leader, size), leader)
            self._enter(first, race(climbs, _STEPS))
            self._spread(self.table[size, first])
            leader = next(candidate for candidate in self.leaders() if candidate.size == size)
            losses = 0 if leader is self.leaders()[0] else losses + 1
            if size == self.sizes[-1] or (size >= _ALWAYS_TRIED and losses >= _BEYOND_BEST):
                return
            size = min(self.sizes[-1], size + max(1, size // 6))

    def _polish(self, candidate: Candidate) -> None:
        """Search a finalist in earnest, then let it start its neighbours."""
        starts, size, label = candidate.starts, candidate.size, candidate.scores.covariance
        self.report(f"refining {size} components {label}")
        climb = candidate.climb
        if self.search and size > 1:
            climb = race([climb, *restarts(starts, self.init, size, self.rng)], 30)
            climb = improved(starts, climb, self.rng)
        del self.table[size, label]
        self._enter(label, climb.finish())
        candidate = self.table[size, label]
        candidate.polished = True
        if candidate is not self.leaders()[0]:
            return
        self._spread(candidate)
        neighbours = {size + 1: self._grown(candidate, size + 1), size - 1: self._shrunk(candidate)}
        for other, statistics in neighbours.items():
            if other in self.sizes and (climbs := self._climbs(label, statistics, candidate)):
                self._enter(label, race(climbs, 30))

    def _spread(self, source: Candidate) -> None:
        """Start the other variants from this one's responsibilities."""
        others = [label for label, starts in self.variants.items() if starts is not source.starts]
        shares = source.proposals().responsibilities if others else None
        for label in others:
            starts = self.variants[label]
            if shares is not None and (source.size == 1 or has_room(starts, source.size)):
                state = starts.algorithm.restart(starts.problem, starts.statistics(shares))
                self._enter(label, Climb(starts.problem, starts.algorithm, state).run(_STEPS))

    def _grown(self, source: Candidate, size: int) -> Iterator[Array]:
        proposals, extra = source.proposals(), size - source.size
        splits = proposals.splits(self.rng)
        if len(splits) >= extra:
            statistics = source.climb.state.statistics.copy()
            for split in splits[:extra]:
                statistics[split.component] = split.halves[0]
            yield np.vstack([statistics, *(split.halves[1] for split in splits[:extra])])

    def _shrunk(self, source: Candidate) -> Iterator[Array]:
        proposals = source.proposals()
        for removal in proposals.removals()[:2]:
            yield np.delete(proposals.without(removal), removal.component, axis=0)

    def _climbs(self, label: str, statistics: Iterator[Array], source: Candidate) -> list[Climb]:
        problem, algorithm = source.starts.problem, source.starts.algorithm
        if label != source.scores.covariance:
            return []
        return [Climb(problem, algorithm, algorithm.restart(problem, each)) for each in statistics]

    def _enter(self, label: str, climb: Climb) -> None:
        """Keep a fit if it is clearly the best so far of its size and variant."""
        starts, key = self.variants[label], (len(climb.state.statistics), label)
        if known := self.table.get(key):
            margin = 1e-5 * starts.problem.rows.total_weight
            ours = climb.n_collapsed > 0, margin - climb.state.objective
            if ours >= (known.scores.collapsed, -known.climb.state.objective):
                return
        self.table[key] = Candidate(starts, climb, score(climb, label, starts.data, self.unseen))
