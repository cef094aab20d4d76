"""Guesses, from a sample, at which components to split and which to do without."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixpipe.algorithms.em import EM
from mixpipe.algorithms.starts import Starts, kmeans_labels
from mixpipe.backends.block import assign_block, one_block, one_hot
from mixpipe.core.algorithm import Problem, State
from mixpipe.core.types import Array

_SPLIT_ROWS, _SPLIT_STEPS = 1000, 4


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


class Proposals:
    def __init__(self, starts: Starts, state: State) -> None:
        self.starts, self.state, self.family = starts, state, starts.problem.family
        self.parameters = starts.algorithm.parameters(starts.problem, state.variables)
        self.scorer = self.family.scorer(self.parameters)
        self.log_weights = np.log(self.parameters["weights"])
        _, self.log_density, shares = assign_block(starts.block, self.scorer, self.log_weights)
        self.responsibilities = np.ascontiguousarray(shares.T)
        scale = starts.problem.rows.total_weight / starts.sample.total_weight
        self.weights = starts.sample.row_weights() * scale
        self.counts = state.statistics[:, 0]
        self.occupied: list[int] = self.family.occupied(self.counts, starts.data.one_row).tolist()

    def splits(self, rng: np.random.Generator) -> list[Split]:
        """The best way found to halve each component, the most promising first."""
        found = (
            self.split(k, self.responsibilities[k], self.counts[k], rng) for k in self.occupied
        )
        return sorted(filter(None, found), key=lambda split: -split.gain)

    def split(
        self, component: int, shares: Array, count: float, rng: np.random.Generator
    ) -> Split | None:
        """Two components fitted briefly to the rows that hold these shares."""
        family, own = self.family, np.flatnonzero(shares > 0.05 * shares.max())
        if len(own) < 2 or count < 2 * family.rows_needed * self.starts.data.one_row:
            return None
        own = own[:: -(-len(own) // _SPLIT_ROWS)]
        rows, weights = self.starts.sample.rows[own], shares[own] * self.weights[own]
        weights *= count / weights.sum()
        block = family.encode(rows)
        local, em = Problem(family, one_block(block, weights)), EM()
        whole = em.restart(local, family.statistics(block, weights[None]))
        attempts = []
        for labels in self._halvings(own, weights, rng):
            state = em.restart(local, family.statistics(block, one_hot(labels, 2) * weights))
            attempts.append(em.step(local, state))
        state = max(attempts, key=lambda attempt: attempt.objective)
        for _ in range(_SPLIT_STEPS):
            state = em.step(local, state)
        if family.collapsed(state.variables, state.statistics).any():
            return None
        return Split(state.objective - whole.objective, component, state.statistics)

    def _halvings(self, own: Array, weights: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Two clusters side by side, or a core and the rows that fit it worst."""
        yield kmeans_labels(self.starts.points[own], weights, 2, rng)
        order = np.argsort(self.log_density[own], kind="stable")
        fringe = np.empty(len(own), int)
        fringe[order] = np.cumsum(weights[order]) < 0.15 * weights.sum()
        yield fringe

    def removals(self) -> list[Removal]:
        """The cheapest first. Each gain is the change in likelihood with the rest held still."""
        if len(self.occupied) < 2:
            return []
        weights, shares = self.parameters["weights"], self.responsibilities
        left = np.log(np.maximum(1 - shares, 1e-16)) @ self.weights
        gains = left - self.weights.sum() * np.log(np.maximum(1 - weights, 1e-16))
        removals = {k: Removal(gains[k], k) for k in self.occupied}
        for merge in self._merges():
            if merge.gain > removals[merge.component].gain:
                removals[merge.component] = merge
        return sorted(removals.values(), key=lambda removal: -removal.gain)

    def _merges(self) -> Iterator[Removal]:
        """Each component with the one that overlaps it most, scored from their added statistics."""
        family, statistics, occupied = self.family, self.state.statistics, self.occupied
        shares, weights = self.responsibilities, self.parameters["weights"]
        scores = self.scorer.score(self.starts.block)[0][occupied]
        rivals = shares[occupied] * self.weights @ np.exp((scores - scores.max(axis=0)) / 8).T
        np.fill_diagonal(rivals, -1)
        pairs = {
            tuple(sorted(pair, key=lambda k: (self.counts[k], k)))
            for pair in zip(occupied, np.take(occupied, rivals.argmax(axis=1)), strict=True)
        }
        lighter, heavier = np.array(sorted(pairs)).T
        merged = family.combine(statistics[lighter], statistics[heavier])
        scorer = family.scorer(EM().update(self.starts.problem, merged, None))
        log_ratios = scorer.score(self.starts.block)[0] - self.log_density
        if self.starts.block.log_base is not None:
            log_ratios += self.starts.block.log_base
        theirs = (weights[lighter] + weights[heavier])[:, None] * np.exp(log_ratios.clip(-300, 300))
        ratios = np.maximum(1 - shares[lighter] - shares[heavier], 0) + theirs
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
            statistics, _ = self.starts.problem.rows.expect(self.scorer, log_weights)
        statistics[gone] = self.family.scaled(statistics[gone], 0)
        return statistics

    def halves(self, split: Split, statistics: Array) -> Array:
        """The split's statistics, at the size that its component has in `statistics`."""
        return self.family.scaled(
            split.halves, statistics[split.component, 0] / split.halves[:, 0].sum()
        )
