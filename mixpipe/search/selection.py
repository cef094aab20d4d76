"""Choosing the number of components and the family's variant. Neighbours start each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from mixpipe.algorithms.starts import Starts
from mixpipe.core.data import Data
from mixpipe.search.climbing import Climb, race
from mixpipe.search.criteria import Scores, score
from mixpipe.search.moves import best_of, improved, restarts, room_for
from mixpipe.search.proposals import Proposals

_ALWAYS_TRIED = 9
_BEYOND_BEST = 3  # How many larger sizes must lose before the range stops growing.
_FINALISTS, _CLOSE = 3, 30  # At most so many are refined, if this close to the best in BIC's units.
_STEPS = 12


@dataclass
class Candidate:
    climb: Climb
    scores: Scores
    polished: bool = False

    @property
    def size(self) -> int:
        return len(self.climb.state.statistics)

    @property
    def label(self) -> str:
        return self.scores.covariance

    @cached_property
    def proposals(self) -> Proposals:
        return Proposals(self.climb.starts, self.climb.state)

    def grown(self, size: int, rng: np.random.Generator) -> Iterator[Climb]:
        """Its best splits, if there are enough to reach that size."""
        splits = self.proposals.splits(rng)[: size - self.size]
        if self.size + len(splits) == size:
            statistics = self.climb.state.statistics.copy()
            for split in splits:
                statistics[split.component] = split.halves[0]
            statistics = np.vstack([statistics, *(split.halves[1] for split in splits)])
            yield Climb.after(self.climb.starts, statistics, "split", self.climb)

    def shrunk(self) -> Iterator[Climb]:
        for removal in self.proposals.removals()[:2]:
            statistics = np.delete(self.proposals.without(removal), removal.component, axis=0)
            yield Climb.after(self.climb.starts, statistics)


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
            while waiting := [finalist for finalist in self._finalists() if not finalist.polished]:
                self._polish(waiting[0])
        return self.leaders()[0]

    def leaders(self) -> list[Candidate]:
        """The best first. Variants that coincide tie, and the simplest of them wins."""
        candidates = list(self.table.values())
        costs = [candidate.scores.cost(self.criterion) for candidate in candidates]
        lowest, grain = min(costs)[1], 1e-6 if self.criterion == "held_out" else 1e-3
        keys = [(collapsed, (cost - lowest) // grain) for collapsed, cost in costs]
        return [candidates[i] for i in sorted(range(len(keys)), key=keys.__getitem__)]

    def _finalists(self) -> list[Candidate]:
        leaders = self.leaders()[:_FINALISTS]
        costs = [candidate.scores.cost(self.criterion)[1] for candidate in leaders]
        close = _CLOSE / (2 * self.unseen.total_weight if self.unseen else 1)
        return [each for each, cost in zip(leaders, costs, strict=True) if cost < costs[0] + close]

    def _goal(self, climb: Climb) -> float:
        """About the log-likelihood that a climb needs to be a finalist."""
        if not self.table or self.criterion == "held_out" or (best := self._best()).collapsed:
            return -inf
        problem, model = climb.problem, climb.model()
        penalty = (
            model.aic(0) if self.criterion == "aic" else model.bic(0, problem.rows.total_weight)
        )
        return (penalty - best.cost(self.criterion)[1] - _CLOSE) / 2

    def _best(self) -> Scores:
        return min(
            (each.scores for each in self.table.values()), key=lambda s: s.cost(self.criterion)
        )

    def _prune(self, label: str) -> None:
        """Start with more components than are needed, and with more again if few empty."""
        starts = self.variants[label]
        size, most = (
            max(self.sizes[0], min(n, self.sizes[-1], room_for(starts)))
            for n in (10, self.sizes[-1])
        )
        if 1 in self.sizes:  # Merging pairs does not always lead down to one.
            self._enter(label, Climb(starts, starts.make(self.init, 1, self.rng)).finish())
        while self._pruned(label, size).scores.collapsed and size > max(2, self.sizes[0]):
            size = most = max(2, size // 2)  # With too many, some cling to a few rows each.
        while size < most:
            best = next(candidate for candidate in self.leaders() if candidate.label == label)
            if best.size < size or best.scores.n_components <= 0.6 * size:
                return
            self._pruned(label, size := min(2 * size, most))

    def _pruned(self, label: str, size: int) -> Candidate:
        starts = self.variants[label]
        self.report(f"up to {size} components {label}")
        if self.search:
            climb = improved(best_of(restarts(starts, self.init, size, self.rng)), self.rng)
        else:
            climb = Climb(starts, starts.make(self.init, size, self.rng))
        self._enter(label, climb.finish())
        return self.table[size, label]

    def _survey(self) -> None:
        """Fit ever larger sizes roughly, each from the leader of the size before."""
        size, leader, losses = self.sizes[0], None, 0
        while True:
            self.report(f"{size} components")
            roomy = [label for label, starts in self.variants.items() if room_for(starts) >= size]
            if leader and leader.label in roomy:
                label, climbs = leader.label, list(leader.grown(size, self.rng))
            elif roomy or not leader:
                label, climbs = (roomy or list(self.variants))[-1], []
            else:
                return
            starts = self.variants[label]
            climbs.append(Climb(starts, starts.make(self.init, size, self.rng)))
            self._enter(label, race(climbs, _STEPS, self._goal(climbs[0])))
            self._spread(self.table[size, label])
            leader = next(candidate for candidate in self.leaders() if candidate.size == size)
            losses = 0 if leader is self.leaders()[0] else losses + 1
            if size == self.sizes[-1] or (size >= _ALWAYS_TRIED and losses >= _BEYOND_BEST):
                return
            size = min(self.sizes[-1], size + max(1, size // 6))

    def _polish(self, candidate: Candidate) -> None:
        """Search a finalist in earnest, then let it start its neighbours."""
        climb, size, label = candidate.climb, candidate.size, candidate.label
        self.report(f"refining {size} components {label}")
        if self.search and size > 1:
            climb = best_of([climb, *restarts(climb.starts, self.init, size, self.rng)])
            climb = improved(climb, self.rng)
        del self.table[size, label]
        self._enter(label, climb.finish())
        candidate = self.table[size, label]
        candidate.polished = True
        if candidate is not self.leaders()[0]:
            return
        self._spread(candidate)
        neighbours = {size + 1: candidate.grown(size + 1, self.rng), size - 1: candidate.shrunk()}
        for other, offspring in neighbours.items():
            if other in self.sizes and (climbs := list(offspring)):
                self._enter(label, race(climbs, 30, self._goal(climbs[0])))

    def _spread(self, source: Candidate) -> None:
        """Start the other variants from this one's responsibilities."""
        for label, starts in self.variants.items():
            if label != source.label and room_for(starts) >= source.size:
                statistics = starts.statistics(source.proposals.responsibilities)
                climb = Climb.after(starts, statistics)
                self._enter(label, climb.run(_STEPS, self._goal(climb)))

    def _enter(self, label: str, climb: Climb) -> None:
        """Keep a fit if it is clearly the best so far of its size and variant."""
        starts, key = self.variants[label], (len(climb.state.statistics), label)
        if known := self.table.get(key):
            margin = 1e-5 * starts.problem.rows.total_weight
            ours = climb.n_collapsed > 0, margin - climb.state.objective
            if ours >= (known.scores.collapsed, -known.climb.state.objective):
                return
        self.table[key] = Candidate(climb, score(climb, label, starts.data, self.unseen))
