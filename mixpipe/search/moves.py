"""Escaping a local optimum: restarts, then split, merge and delete moves."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from mixpipe.algorithms.starts import Starts
from mixpipe.core.algorithm import State
from mixpipe.core.types import Array
from mixpipe.search.climbing import ROUGH, Climb, count_collapsed, race
from mixpipe.search.proposals import Proposals, Removal

_TRIALS = 8
_TRIAL_STEPS = 30
_PATIENCE = 10  # A trial ends when it is more than this many of its last gains behind.


class Move(NamedTuple):
    name: str
    climb: Climb


def has_room(starts: Starts, n_components: int) -> bool:
    """Whether there are rows enough for a sound fit. If not, searching for one is idle."""
    needed = 1 if starts.algorithm.bayesian else starts.problem.family.rows_needed
    return n_components * needed <= starts.data.n_rows


def restarts(starts: Starts, init: Any, n_components: int, rng: np.random.Generator) -> list[Climb]:
    """More of them where they are cheap."""
    problem = starts.problem
    work = starts.data.n_rows * n_components * (problem.family.width + 20)
    count = int(np.clip(4e6 // work, 4, 12))
    if n_components == 1 or not isinstance(init, str) or not has_room(starts, n_components):
        count = 1
    return [
        Climb(problem, starts.algorithm, starts.make(init, n_components, rng)) for _ in range(count)
    ]


def best_start(starts: Starts, init: Any, n_components: int, rng: np.random.Generator) -> Climb:
    return race(restarts(starts, init, n_components, rng), 30)


def improved(starts: Starts, climb: Climb, rng: np.random.Generator) -> Climb:
    """The end of all the moves that help."""
    while move := improve(starts, climb.run(100).state, rng):
        climb = move.climb
    return climb


def improve(starts: Starts, state: State, rng: np.random.Generator) -> Move | None:
    """The first move found that leads higher, or that leaves fewer components collapsed."""
    if starts.problem.family.pinned:
        return _first_success(starts, state, _swaps(state))
    if not has_room(starts, len(state.statistics)):
        return None
    return _first_success(starts, state, _moves(Proposals(starts, state), rng))


def separate_twins(starts: Starts, state: State, seed: list[int]) -> Move | None:
    """Near-equal components sit on a saddle, where gains vanish. Setting them apart leaves it."""
    twins = _twins(starts, state)
    if twins is None or starts.problem.family.pinned:
        return None
    resplit = _resplit(Proposals(starts, state), Removal(0.0, *twins), np.random.default_rng(seed))
    return _first_success(starts, state, resplit)


def _twins(starts: Starts, state: State) -> tuple[int, int] | None:
    parameters = dict(starts.algorithm.parameters(starts.problem, state.variables))
    del parameters["weights"]
    units, occupied = (
        starts.problem.family.units(parameters),
        state.statistics[:, 0] >= starts.data.one_row,
    )
    points = np.hstack([values.reshape(len(values), -1) for values in parameters.values()])
    scales = np.hstack(
        [
            np.broadcast_to(units[name], values.shape).reshape(len(values), -1)
            for name, values in parameters.items()
        ]
    )
    for k in np.flatnonzero(occupied):
        near = occupied[:k] & (np.abs(points[:k] - points[k]) < 0.1 * scales[k]).all(axis=1)
        if near.any():
            return int(k), int(near.argmax())
    return None


def _first_success(starts: Starts, state: State, moves: Iterator[tuple[str, Array]]) -> Move | None:
    problem, algorithm = starts.problem, starts.algorithm
    n_collapsed, rough = (
        count_collapsed(problem, algorithm, state),
        ROUGH * problem.rows.total_weight,
    )
    target = state.objective + 2 * rough
    for name, statistics in moves:
        climb = Climb(problem, algorithm, algorithm.restart(problem, statistics))
        for _ in range(_TRIAL_STEPS):
            behind = target - climb.state.objective
            if behind < 0 or not climb.gain > max(rough, 0 if n_collapsed else behind / _PATIENCE):
                break
            climb.step()
        if n_collapsed or climb.state.objective > target:
            # What looks like progress may be the beginning of a collapse.
            still = climb.run(_TRIAL_STEPS).n_collapsed
            if still < n_collapsed or (still == n_collapsed and climb.state.objective > target):
                return Move(name, climb)
    return None


def _moves(proposals: Proposals, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """The name and the statistics of each move worth trying, the most promising first."""
    starts, state = proposals.starts, proposals.state
    bayesian, removals = starts.algorithm.bayesian, proposals.removals()
    if bayesian:  # Only the ELBO can rise when a component goes.
        for removal in removals[: _TRIALS // 2]:
            yield _verb(removal), proposals.without(removal)
    else:
        collapsed = proposals.family.collapsed(proposals.parameters, state.statistics)
        removals = [Removal(0.0, k) for k in np.flatnonzero(collapsed) if removals] + removals
    empty = np.setdiff1d(np.arange(len(state.statistics)), proposals.occupied)
    splits = proposals.splits(rng)
    places = [Removal(0.0, empty[0])] if len(empty) else removals[:_TRIALS]
    pairs = [
        (removal, split)
        for removal in places
        for split in splits[:_TRIALS]
        if split.component not in (removal.component, removal.into)
    ]
    pairs.sort(key=lambda pair: -pair[0].gain - pair[1].gain)
    for removal, split in islice(pairs, _TRIALS):
        statistics = proposals.without(removal)
        statistics[[split.component, removal.component]] = proposals.halves(split, statistics)
        name = ("split" if bayesian else "restart") if len(empty) else f"{_verb(removal)} and split"
        yield name, statistics
    for merge in islice((removal for removal in removals if removal.into is not None), 2):
        yield from _resplit(proposals, merge, rng)


def _resplit(
    proposals: Proposals, merge: Removal, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Two components pooled, and halved another way."""
    assert merge.into is not None
    both = [merge.into, merge.component]
    shares, count = proposals.responsibilities[both].sum(axis=0), proposals.counts[both].sum()
    if split := proposals.split(merge.into, shares, count, rng):
        statistics = proposals.state.statistics.copy()
        statistics[both] = split.halves
        yield "merge and split", statistics


def _swaps(state: State) -> Iterator[tuple[str, Array]]:
    """Where components have fixed values of their own, each may have taken another's rows."""
    for first, second in islice(combinations(range(len(state.statistics)), 2), 100):
        statistics = state.statistics.copy()
        statistics[[first, second]] = statistics[[second, first]]
        yield "swap", statistics


def _verb(removal: Removal) -> str:
    return "delete" if removal.into is None else "merge"
