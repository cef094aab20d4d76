"""Guesses, from a sample, at which components to split and which to do without."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixpipe.algorithms import EM
from mixpipe.backends.block import assign_block, one_block, one_hot
from mixpipe.core.algorithm import Problem, State
from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.features import Features
from mixpipe.core.types import Array
from mixpipe.fitting.halvings import cuts, densest_knot
from mixpipe.fitting.starts import kmeans_labels
from mixpipe.fitting.task import Task

_SPLIT_ROWS, _SPLIT_STEPS = 1000, 4
_MOST_CUTS, _CUT_WORK = 16, 1e7
_BANDS = 2


class Split(NamedTuple):
    gain: float
    """The likely rise in the log-likelihood."""
    component: int
    halves: Array
    """The statistics of the two halves."""


class Removal(NamedTuple):
    gain: float
    component: int
    into: int | None = None
    """The component that it merges into. With none, all the others share out its rows."""

    @property
    def verb(self) -> str:
        return "delete" if self.into is None else "merge"


class Proposals:
    def __init__(self, task: Task, state: State) -> None:
        self.task, self.state, self.family = task, state, task.problem.family
        self.components = self.family.with_terms()
        """Without the mixing, of which a few components on their own rows know nothing."""
        self.parameters = task.parameters(state)
        self.scorer = self.family.scorer(self.parameters)
        self.log_weights = np.log(self.parameters["weights"])
        _, self.log_density, found = assign_block(task.block, self.scorer, self.log_weights)
        self.responsibilities = np.ascontiguousarray(found.T[: len(self.log_weights)])
        scale = task.problem.rows.total_weight / task.sample.total_weight
        self.weights = task.sample.row_weights() * scale
        self.counts = state.statistics[:, 0]
        self.occupied: list[int] = self.family.occupied(self.counts, task.problem.one_row).tolist()
        self.removable = self.occupied[len(self.family.owners) :]

    def splits(self, rng: np.random.Generator) -> list[Split]:
        """The best way found to halve each component, the most promising first."""
        found = (
            self.split(k, self.responsibilities[k], self.counts[k], rng) for k in self.occupied
        )
        return sorted(filter(None, found), key=lambda split: -split.gain)

    def split(
        self, component: int, responsibilities: Array, count: float, rng: np.random.Generator
    ) -> Split | None:
        """Two components fitted briefly to the rows, under one's responsibilities for them."""
        family, own = (
            self.components,
            np.flatnonzero(responsibilities > 0.05 * responsibilities.max()),
        )
        if len(own) < 2 or count < 2 * family.rows_needed * self.task.problem.one_row:
            return None
        own = own[:: -(-len(own) // _SPLIT_ROWS)]
        rows, weights = self.task.sample.rows[own], responsibilities[own] * self.weights[own]
        weights *= count / weights.sum()
        block = family.encode(rows)
        local, em = Problem(family, one_block(block, weights)), EM()
        whole = em.restart(local, family.statistics(block, weights[None]))
        halvings = np.array([*self._halvings(own, weights, rng)], bool)
        if isinstance(regression := family.family, ConditionalFamily):
            bands = [regression.partition(block, weights, 2, rng) > 0 for _ in range(_BANDS)]
            halvings = np.vstack([halvings, *bands])
        if family.regularised:
            halvings = self._screened(halvings, own, block, weights)
        attempts = []
        for labels in halvings:
            state = em.restart(local, family.statistics(block, one_hot(labels, 2) * weights))
            attempts.append(em.step(local, state))
        state = max(attempts, key=lambda attempt: attempt.objective)
        for _ in range(_SPLIT_STEPS):
            state = em.step(local, state)
        if family.collapsed(state.variables, state.statistics).any():
            return None
        halves = self.family.with_mixing(state.statistics, self.state.statistics[[component]])
        if (known := self.task.block.known) is not None:  # The first keeps its class's rows.
            found = assign_block(
                block, family.scorer(state.variables), np.log(state.variables["weights"])
            )[2]
            halves = halves[
                np.argsort(-((known[own] == component) * weights @ found), kind="stable")
            ]
        return Split(state.objective - whole.objective, component, halves)

    def _halvings(self, own: Array, weights: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Two clusters side by side, the rows that fit worst, or a tight knot of rows."""
        yield kmeans_labels(self.task.points[own], weights, 2, rng)
        order = np.argsort(self.log_density[own], kind="stable")
        fringe = np.empty(len(own), int)
        fringe[order] = np.cumsum(weights[order]) < 0.15 * weights.sum()
        yield fringe
        if (knot := densest_knot(self.task.points[own])) is not None:
            yield knot

    def _screened(self, halvings: Array, own: Array, block: Features, weights: Array) -> Array:
        """The best of these and of many cuts, estimated all at once as one model's components.

        Unshrunk, the best would be a cut that makes a spike.
        """
        family = self.components
        work = family.work(len(own) + 10 * len(family.columns), 2)
        if most := min(_MOST_CUTS, int(_CUT_WORK / work)):
            halvings = np.vstack([cuts(self.task.points[own], weights, most), halvings])
        statistics = family.statistics(block, np.vstack([halvings, ~halvings]) * weights)
        parameters = EM().update(self.task.problem._replace(family=family), statistics, None)
        scores = family.penalised(parameters)[0].score(block)[0]
        scores += np.log(parameters["weights"])[:, None]
        return halvings[[np.argmax(np.logaddexp(*np.split(scores, 2)) @ weights)]]

    def removals(self) -> list[Removal]:
        """Spikes first, then the cheapest. A gain is the change with the rest held still."""
        if len(self.occupied) < 2 or not self.removable:
            return []
        left = np.log(np.maximum(1 - self.responsibilities, 1e-16)) @ self.weights
        rest = np.maximum(1 - self.parameters["weights"], 1e-16)
        gains = left - self.weights.sum() * np.log(rest)
        removals = {k: Removal(gains[k], k) for k in self.removable}
        for merge in self._merges():
            if merge.gain > removals[merge.component].gain:
                removals[merge.component] = merge
        spikes = [Removal(0.0, k) for k in self.task.collapsed(self.state) if k in self.removable]
        return spikes + sorted(removals.values(), key=lambda removal: -removal.gain)

    def _merges(self) -> Iterator[Removal]:
        """Each component with the one that overlaps it most, scored from their added statistics."""
        family, occupied, block = self.components, self.occupied, self.task.block
        responsibilities, weights = self.responsibilities, self.parameters["weights"]
        scores = family.scorer(self.parameters).score(block)[0][occupied]
        rivals = (
            responsibilities[occupied] * self.weights @ np.exp((scores - scores.max(axis=0)) / 8).T
        )
        np.fill_diagonal(rivals, -1)
        pairs = {
            tuple(sorted(pair, key=lambda k: (k not in self.removable, self.counts[k], k)))
            for pair in zip(occupied, np.take(occupied, rivals.argmax(axis=1)), strict=True)
            if set(pair) & set(self.removable)
        }
        lighter, heavier = np.array(sorted(pairs)).T
        statistics = self.family.split(self.state.statistics)[0]
        merged = family.combine(statistics[lighter], statistics[heavier])
        scorer = family.scorer(EM().update(self.task.problem._replace(family=family), merged, None))
        log_ratios = scorer.score(block)[0] - self.log_density
        if block.log_base is not None:
            log_ratios += block.log_base
        theirs = (weights[lighter] + weights[heavier])[:, None] * np.exp(log_ratios.clip(-300, 300))
        ratios = np.maximum(1 - responsibilities[lighter] - responsibilities[heavier], 0) + theirs
        yield from map(Removal, np.log(ratios) @ self.weights, lighter, heavier)

    def without(self, removal: Removal) -> Array:
        """The statistics once a component is gone, with an empty row in its place."""
        statistics, gone = self.state.statistics.copy(), [removal.component]
        if removal.into is not None:
            into = [removal.into]
            statistics[into] = self.family.combine(statistics[into], statistics[gone])
        elif removal.component in self.occupied:
            log_weights = self.log_weights.copy()
            log_weights[gone] = -1e300
            statistics, _ = self.task.problem.rows.expect(self.scorer, log_weights)
        statistics[gone] = self.family.scaled(statistics[gone], 0)
        return statistics

    def halves(self, split: Split, statistics: Array) -> Array:
        """The split's statistics, at the size that its component has in `statistics`."""
        return self.family.scaled(
            split.halves, statistics[split.component, 0] / split.halves[:, 0].sum()
        )
