"""Escaping a local optimum: restarts, then split, merge and delete moves."""

from collections.abc import Iterator
from itertools import combinations, islice
from math import inf
from typing import Any

import numpy as np

from mixpipe.algorithms.starts import Starts
from mixpipe.core.algorithm import State
from mixpipe.core.types import Array
from mixpipe.search.climbing import ROUGH, Climb, collapsed, race, ranked
from mixpipe.search.proposals import Proposals, Removal

_MOST_STARTS = 16
_TRIALS = 8
_TRIAL_STEPS = 30


def room_for(starts: Starts) -> int:
    """The most components that the rows could give a sound fit. A search for more is idle."""
    return max(1, starts.data.n_rows // starts.problem.family.rows_needed)


def _has_room(starts: Starts, n_components: int) -> bool:
    return room_for(starts) >= (2 if starts.algorithm.bayesian else n_components)


def restarts(starts: Starts, init: Any, n_components: int, rng: np.random.Generator) -> list[Climb]:
    """More of them where they are cheap."""
    work = starts.problem.family.work(starts.data.n_rows, n_components)
    count = int(np.clip(2e7 // work, 4, _MOST_STARTS))
    if n_components == 1 or not isinstance(init, str) or not _has_room(starts, n_components):
        count = 1
    # k-means starts resemble one another, so the later ones alternate with random ones.
    kinds = [
        "random" if init == "auto" and rank > 3 and rank % 2 else init for rank in range(count)
    ]
    return [Climb(starts, starts.make(kind, n_components, rng)) for kind in kinds]


def best_of(climbs: list[Climb]) -> Climb:
    """The winner of a race, or, where climbing is cheap, of full climbs."""
    if len(climbs) < _MOST_STARTS:
        return race(climbs, 30)
    leaders = ranked(climb.run(30) for climb in climbs)[:6]
    return ranked((climb.finish() for climb in leaders), 1e-7)[0]


def improved(climb: Climb, rng: np.random.Generator) -> Climb:
    """The end of all the moves that help."""
    while better := improve(climb.starts, climb.run(100).state, rng):
        better.parent, climb = climb, better
    return climb


def improve(starts: Starts, state: State, rng: np.random.Generator) -> Climb | None:
    """The first move found that leads higher, or that leaves fewer components collapsed."""
    if starts.problem.family.pinned:
        return _first_success(starts, state, _swaps(state))
    if not _has_room(starts, len(state.statistics)):
        return None
    return _first_success(starts, state, _moves(Proposals(starts, state), rng))


def separate_twins(starts: Starts, state: State, seed: list[int]) -> Climb | None:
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


def _first_success(
    starts: Starts, state: State, moves: Iterator[tuple[str, Array]]
) -> Climb | None:
    problem = starts.problem
    n_collapsed, rough = (
        len(collapsed(starts, state)),
        ROUGH * problem.rows.total_weight,
    )
    target = state.objective + 5 * rough  # Merely climbing on would gain a little too.
    for name, statistics in moves:
        climb = Climb.after(starts, statistics, name)
        climb.run(_TRIAL_STEPS, -inf if n_collapsed else target)
        higher, still = climb.state.objective > target, climb.n_collapsed
        if still < n_collapsed or (still == n_collapsed and higher):
            return climb
    return None


def _moves(proposals: Proposals, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """The name and the statistics of each move worth trying, the most promising first."""
    starts, state = proposals.starts, proposals.state
    bayesian, removals = starts.algorithm.bayesian, proposals.removals()
    if removals:
        removals = [Removal(0.0, spike) for spike in collapsed(starts, state)] + removals
    if bayesian:  # Only the ELBO can rise when a component goes.
        for removal in removals[: _TRIALS // 2]:
            yield _verb(removal), proposals.without(removal)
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
