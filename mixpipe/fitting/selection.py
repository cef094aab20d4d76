"""Choosing the number of components and the family's variant. Neighbours start each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.fitting.criteria import MAXIMISED, Scores, evidence, has_only_levels, score
from mixpipe.fitting.model import Model
from mixpipe.fitting.moves import best_start, compare_starts, finished, room_for, settled
from mixpipe.fitting.price import priced
from mixpipe.fitting.proposals import Proposals
from mixpipe.fitting.results import Run
from mixpipe.fitting.runs import branched, race, roughly
from mixpipe.fitting.starts import start
from mixpipe.fitting.task import Monitor, Task

_ALWAYS_TRIED = 9
_BEYOND_BEST = 3  # How many larger sizes must lose before the range stops growing.
_FINALISTS, _CLOSE = 3, 30  # At most so many are refined, if this close to the best in BIC's units.
_STEPS, _RIVALS = 12, 3
_REPORTED_BEYOND = 2  # A study's fit table runs so many sizes past the chosen one.
_REPORTED_WORK = 5e6  # Multiplications in a pass, beyond which a line takes many seconds.


class Candidate(NamedTuple):
    run: Run
    scores: Scores
    polished: bool = False
    optima: tuple[float, ...] = ()
    """The objective at the end of each start of this model that was run to its end."""

    @property
    def converged(self) -> bool:
        """Whether it is the best that a search found, and at its optimum. One component has one."""
        return (self.polished or self.size == 1) and (self.run.converged or self.run.stalled)

    @property
    def size(self) -> int:
        return len(self.run.state.statistics)

    @property
    def label(self) -> str:
        return self.scores.covariance


@dataclass
class Selection:
    """A table of the best fit found for each size and variant."""

    variants: dict[str, Task]
    sizes: range
    criterion: str
    init: Any
    search: bool
    unseen: Data | None
    monitor: Monitor
    patience: int
    """From this size on, no elbow is waited for: on a large table the evidence rises on and on."""
    tested: bool = False
    """Whether sizes will be tested against each other, so that their fits are worth any cost."""
    table: dict[tuple[int, str], Candidate] = field(default_factory=dict)

    def run(self) -> Candidate:
        if self.criterion == "elbo":
            for label in self.variants:
                self._prune(label)
        else:
            self._repeat(self._survey, self.sizes[0], 0, _ALWAYS_TRIED)
            self._repeat(self._polish)
        return self.leaders()[0]

    def _repeat(self, step: Callable[..., tuple[Any, ...] | None], *arguments: Any) -> None:
        """Each step gives the next one's arguments, or None. The loop carries the table."""

        def carrying(value: tuple[list[Candidate], Any]) -> tuple[list[Candidate], Any] | None:
            self._restore(value[0])
            if value[1] is None:
                return None
            following = step(*value[1])
            return [*self.table.values()], following

        self._restore(self.monitor.loop(([*self.table.values()], arguments), carrying)[0])

    def _restore(self, candidates: list[Candidate]) -> None:
        self.table = {(each.size, each.label): each for each in candidates}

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
        close = _CLOSE / (2 if self.criterion in MAXIMISED else 1)
        close /= self.unseen.total_weight if self.unseen else 1
        return [each for each, cost in zip(leaders, costs, strict=True) if cost < costs[0] + close]

    def _reported(self) -> list[Candidate]:
        """The lines that a study would print beside the winner's, the smallest first.

        Nobody prints those of shrunk measurements, and they would double a default fit's time.
        """
        winner = self.leaders()[0]
        task = self.variants[winner.label]
        family, n_rows = task.problem.family, task.data.n_rows
        if family.regularised and not (self.tested or has_only_levels(family)):
            return []

        def is_wanted(size: int) -> bool:
            is_near = size <= _ALWAYS_TRIED or size >= winner.size - 1
            return self.tested or (is_near and family.work(n_rows, size) <= _REPORTED_WORK)

        sizes = filter(is_wanted, range(1, winner.size + _REPORTED_BEYOND + 1))
        return [self.table[key] for size in sizes if (key := (size, winner.label)) in self.table]

    def _goal(self, task: Task, run: Run) -> float:
        """About the log-likelihood that a run needs to be a finalist."""
        if not self.table or self.criterion == "held_out":
            return -inf
        if self.criterion.endswith("evidence"):  # Each size's best is wanted, for the price.
            size, family = len(run.state.statistics), task.problem.family
            rivals = [each.scores.evidence for each in self.table.values() if each.size == size]
            cost = run.state.objective - evidence(family, task.parameters(run.state), run.state)
            return max(rivals, default=-inf) + cost - _CLOSE / 2
        collapsed, best = min(each.scores.cost(self.criterion) for each in self.table.values())
        model, total = (
            Model(task.problem.family, task.parameters(run.state)),
            task.data.total_weight,
        )
        penalty = model.aic(0) if self.criterion == "aic" else model.bic(0, total)
        return -inf if collapsed else (penalty - best - _CLOSE) / 2

    def _prune(self, label: str) -> None:
        """Start with more components than are needed, and with more again if few empty."""
        task, fewest = self.variants[label], self.sizes[0]

        def attempt(size: int, most: int, growing: bool) -> tuple[int, int, bool] | None:
            self.monitor.stage = f"trying up to {size} components {label}".strip()
            run = best_start(task, self.init, size) if self.search else self._start(task, size)
            self._enter(label, finished(task, run, self.search), polished=True)
            if not growing and self.table[size, label].scores.collapsed and size > max(2, fewest):
                half = max(2, fewest, size // 2)  # With too many, some cling to a few rows each.
                return half, half, False
            best = next(candidate for candidate in self.leaders() if candidate.label == label)
            if size >= most or best.size < size or best.scores.n_components <= 0.6 * size:
                return None
            return min(2 * size, most), most, True

        if len(self.sizes) > 1:  # Merging pairs does not always lead down to the fewest.
            self.monitor.stage = f"trying the fewest components {label}".strip()
            self._enter(label, finished(task, self._start(task, fewest)), polished=True)
        most = max(fewest, min(self.sizes[-1], room_for(task)))
        self._repeat(attempt, min(fewest + 9, most), most, False)

    def _start(self, task: Task, size: int) -> Run:
        return Run(start(task, self.init, size, task.loop.rng()))

    def _survey(self, size: int, losses: int, least: int) -> tuple[int, int, int] | None:
        """Fit ever larger sizes roughly, each from the leader of the size before."""
        self.monitor.stage = f"trying {size} component{'s' * (size > 1)}"
        roomy = [label for label, task in self.variants.items() if room_for(task) >= size]
        leader = self._leader_at(max(self.table)[0]) if self.table else None
        if leader and leader.label in roomy:
            label, runs = leader.label, [*self._grown(leader, self._proposals(leader), size)]
        elif roomy or not leader:
            label, runs = (roomy or list(self.variants))[-1], []
        else:
            return None
        task = self.variants[label]
        runs.append(self._start(task, size))
        self._enter(label, race(task, runs, _STEPS, self._goal(task, runs[0])))
        self._spread(self.table[size, label])
        # A price would hide that many components, each of which adds little, end in an elbow.
        unpriced = self.criterion.removeprefix("net_")
        best = min(self.table.values(), key=lambda each: each.scores.cost(unpriced))
        losses = 0 if self.leaders()[0].size == size or best.size == size else losses + 1
        if size >= least and losses >= _BEYOND_BEST:
            least = self._probed(best, size)
        if size == self.sizes[-1] or (size >= least and losses >= _BEYOND_BEST):
            return None
        leading = self.leaders()[0].size
        beyond = {other for other, _ in self.table if other > leading}
        if size >= self.patience and len(beyond) >= _BEYOND_BEST:
            return None
        return min(self.sizes[-1], size + max(1, size // 6)), losses, least

    def _probed(self, best: Candidate, size: int) -> int:
        """A far larger size, if it does better. A few components gain nothing on many clusters
        that are evenly spread.
        """
        task, far = self.variants[best.label], min(3 * size, self.sizes[-1])
        if size != _ALWAYS_TRIED or not size < far <= min(room_for(task), task.data.n_rows / 10):
            return size
        state = roughly(task, self._start(task, far), 2).state
        scores = score(task, state, best.label, bool(task.collapsed(state)), self.unseen)
        unpriced = self.criterion.removeprefix("net_")
        return far if scores.cost(unpriced) < best.scores.cost(unpriced) else size

    def _leader_at(self, size: int) -> Candidate:
        return next(candidate for candidate in self.leaders() if candidate.size == size)

    def _polish(self) -> tuple[()] | None:
        """Search a finalist or a reported model in earnest, then let it start its neighbours."""
        reported = self._reported()
        candidate = next((each for each in self._finalists() + reported if not each.polished), None)
        if candidate is None:
            return None
        size, label = candidate.size, candidate.label
        self.monitor.stage = f"refining {size} component{'s' * (size > 1)} {label}".strip()
        task, is_reported = self.variants[label], any(each is candidate for each in reported)
        candidate = self._searched(candidate, is_reported)
        leads, proposals = candidate is self.leaders()[0], self._proposals(candidate)
        neighbours = {}
        if leads:
            self._spread(candidate)
        if leads or (
            is_reported and candidate is not reported[-1] and (size + 1, label) in self.table
        ):
            neighbours[size + 1] = self._grown(candidate, proposals, size + 1)
        smaller = self.table.get((size - 1, label))
        # Without its spike it may well lead, unless that size has been searched already.
        may_lead = candidate.scores.collapsed and not (smaller and smaller.polished)
        if leads or may_lead or (is_reported and smaller):
            neighbours[size - 1] = self._shrunk(candidate, proposals)
        for other, offspring in neighbours.items():
            if other in self.sizes and (runs := list(offspring)):
                goal = self._goal(task, runs[0])
                if is_reported and (known := self.table.get((other, label))):
                    goal = min(goal, known.run.state.objective)  # It need only better that line.
                self._enter(label, race(task, runs, 30, goal))
        return ()

    def _searched(self, candidate: Candidate, is_reported: bool) -> Candidate:
        """Its place in the table is taken by the best of many starts, and of moves from that."""
        size, label = key = candidate.size, candidate.label
        task, searching = self.variants[label], self.search and size > 1
        begun, optima = candidate.run, list[float]()
        if searching:
            begun, optima = compare_starts(task, self.init, size, begun)
        run = finished(task, begun, searching)
        if is_reported:
            run = settled(task, run)
        # What a move gained is not to the credit of the start.
        optima = [*optima, (run if run.moves == begun.moves else begun).state.objective]
        del self.table[key]
        self._enter(label, run, polished=True)
        self.table[key] = self.table[key]._replace(optima=(*candidate.optima, *optima))
        return self.table[key]

    def _proposals(self, candidate: Candidate) -> Proposals:
        return Proposals(self.variants[candidate.label], candidate.run.state)

    def _grown(self, parent: Candidate, proposals: Proposals, size: int) -> Iterator[Run]:
        """Its best splits, if there are enough to reach that size; near the best size, a few."""
        splits, wanted = proposals.splits(self.monitor.loop.rng()), size - parent.size
        is_near = wanted == 1 and size <= self.leaders()[0].size + 2
        for first in range(_RIVALS if is_near and self.criterion == "net_evidence" else 1):
            if len(chosen := splits[first : first + wanted]) < wanted:
                return
            statistics = parent.run.state.statistics.copy()
            for split in chosen:
                statistics[split.component] = split.halves[0]
            statistics = np.vstack([statistics, *(split.halves[1] for split in chosen)])
            yield branched(proposals.task, parent.run, statistics, "split")

    def _shrunk(self, parent: Candidate, proposals: Proposals) -> Iterator[Run]:
        for removal in proposals.removals()[:2]:
            statistics = np.delete(proposals.without(removal), removal.component, axis=0)
            yield branched(proposals.task, parent.run, statistics)

    def _spread(self, source: Candidate) -> None:
        """Start the other variants from this one's responsibilities."""
        roomy = {
            label: task for label, task in self.variants.items() if room_for(task) >= source.size
        }
        roomy.pop(source.label, None)
        proposals = self._proposals(source) if roomy else None
        for label, task in roomy.items():
            assert proposals
            statistics = task.statistics(proposals.responsibilities, source.run.state.statistics)
            run = branched(task, source.run, statistics)
            self._enter(label, roughly(task, run, _STEPS, self._goal(task, run)))

    def _enter(self, label: str, run: Run, polished: bool = False) -> None:
        """Keep a fit if it is clearly the best so far of its size and variant."""
        task, state = self.variants[label], run.state
        collapsed = bool(task.collapsed(state))
        if known := self.table.get(key := (len(state.statistics), label)):
            ours = collapsed, 1e-5 * task.data.total_weight - task.merit(state)
            if ours >= (known.scores.collapsed, -task.merit(known.run.state)):
                return
        # Trails would make up most of every checkpoint.
        run = run._replace(state=state._replace(trail=None))
        scores = score(task, state, label, collapsed, self.unseen)
        self.table[key] = Candidate(run, scores, polished, known.optima if known else ())
        if self.criterion == "net_evidence":
            has_shapes = any(part.kind == "real" for part in task.problem.family.parts)
            models = [each.scores for each in self.table.values()]
            found = priced(models, task.data.total_weight, has_shapes)
            each = zip(self.table.values(), found, strict=True)
            self._restore([candidate._replace(scores=scores) for candidate, scores in each])
