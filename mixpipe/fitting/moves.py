"""Escaping a local optimum: restarts, then split, merge and delete moves (Ueda and others 2000)."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, islice
from math import inf
from typing import Any

import numpy as np

from mixpipe.core.algorithm import State
from mixpipe.core.types import Array
from mixpipe.fitting.proposals import Proposals, Removal, Split
from mixpipe.fitting.results import Run
from mixpipe.fitting.runs import ROUGH, branched, has_fallen, iterate, race, ranked, roughly, stride
from mixpipe.fitting.starts import is_wide, start
from mixpipe.fitting.task import Task

Move = tuple[str, Callable[[], Array | None]]
"""Its name, and what makes the statistics to go on from."""

# k-means starts resemble one another, so the later ones alternate with other kinds.
_KINDS = (*["kmeans"] * 3, "trimmed", *["kmeans", "random", "trimmed", "random"] * 3)
_MOST_STARTS = len(_KINDS)
_TRIALS = 8
_TRIAL_STEPS, _FINISHING_STEPS, _SETTLING_STEPS = 30, 200, 1000


def room_for(task: Task) -> int:
    """The most components that the rows could give a sound fit. A search for more is idle."""
    return max(1, task.data.n_rows // task.problem.family.rows_needed)


def _has_room(task: Task, n_components: int) -> bool:
    return room_for(task) >= (2 if task.algorithm.bayesian else n_components)


def best_start(task: Task, init: Any, n_components: int, *others: Run) -> Run:
    return compare_starts(task, init, n_components, *others)[0]


def compare_starts(
    task: Task, init: Any, n_components: int, *others: Run
) -> tuple[Run, list[float]]:
    """The winner of a race or, where runs are cheap and so many, of whole runs; and the objectives
    at which the other whole runs ended.
    """
    work = task.problem.family.work(task.data.n_rows, n_components)
    count = int(np.clip(2e7 // work, 4, _MOST_STARTS))
    if n_components == 1 or not isinstance(init, str) or not _has_room(task, n_components):
        count = 1

    def best() -> tuple[Run, list[float]]:
        runs, rng = [*others], task.loop.rng()
        for rank in range(count):
            kind = init
            if rank and init == "auto" and not task.problem.family.pinned:
                kind = "unscaled" if rank == 1 and is_wide(task) else _KINDS[rank]
            runs.append(Run(start(task, kind, n_components, rng)))
        if len(runs) < _MOST_STARTS:
            return race(task, runs, 30), []
        leaders = ranked(task, [roughly(task, run, 30) for run in runs])[:6]
        winner, *losers = ranked(task, [finished(task, run) for run in leaders], 1e-7)
        return winner, [run.state.objective for run in losers]

    return task.loop.once(best)


def finished(task: Task, run: Run, searching: bool = False) -> Run:
    """A candidate at its optimum, or after nearly as long as the final run would take."""
    begun = max(run.iteration, task.algorithm.warm_up - run.skipped)

    def enough(run: Run) -> bool:
        since = max(begun, run.moves[-1][0]) if run.moves else begun
        return run.iteration >= since + _FINISHING_STEPS * stride(task)

    if searching:
        return iterate(task, run._replace(converged=False), enough, partial(moved, task, True))
    return iterate(task, run, enough)


def settled(task: Task, run: Run) -> Run:
    """A finished candidate, taken further if it had not yet converged."""
    last = run.iteration + _SETTLING_STEPS * stride(task)
    return iterate(task, run, lambda run: run.iteration >= last)


def moved(task: Task, searching: bool, run: Run) -> Run:
    """The run after a move, if it has slowed and one helps."""
    rough, objective, better = ROUGH * task.problem.rows.total_weight, run.state.objective, None
    slowed = run.converged or (run.gain < rough and not has_fallen(task, run.state, run.best))
    # A collapse that it has left once, and fallen into again, would hold it in a circle.
    is_new = not (slowed and any(abs(objective - each) < 100 * rough for each in run.abandoned))
    if searching and slowed and is_new and objective > run.searched_at + 100 * rough:
        better = _first_success(task, run, _moves(task, run.state))
        run = run._replace(searched_at=objective)
    if run.converged and is_new and not better:
        better = _first_success(task, run, _separating(task, run.state))
    if not better:
        return run
    name, state = better
    is_higher = state.objective > objective
    return Run(
        state,
        run.iteration,
        run.skipped,
        moves=(*run.moves, (run.iteration, name)),
        path=run.path if is_higher else (),
        move=name,
        abandoned=run.abandoned if is_higher else (*run.abandoned, objective),
    )


def _first_success(task: Task, run: Run, moves: Iterator[Move]) -> tuple[str, State] | None:
    """The first move that leads higher, or that leaves fewer components collapsed."""
    if not (trials := list(moves)):
        return None
    n_collapsed = len(task.collapsed(run.state))
    # Merely going on would gain a little too.
    target = task.merit(run.state) + 5 * ROUGH * task.problem.rows.total_weight

    def attempt(found: tuple[Any, ...], move: Move) -> tuple[Any, ...] | None:
        if found:
            return None
        if (statistics := move[1]()) is None:
            return ()
        trial = branched(task, run, statistics)
        state = roughly(task, trial, _TRIAL_STEPS, -inf if n_collapsed else target).state
        still = len(task.collapsed(state))
        helps = still < n_collapsed or (still == n_collapsed and task.merit(state) > target)
        return (move[0], state) if helps else ()

    return task.loop.fold(trials, (), attempt) or None


def _moves(task: Task, state: State) -> Iterator[Move]:
    """Those worth trying, the most promising first."""
    if task.problem.family.pinned:
        yield from _swaps(state)
    if task.problem.family.pinned or not _has_room(task, len(state.statistics)):
        return
    proposals, bayesian = Proposals(task, state), task.algorithm.bayesian
    removals = proposals.removals()
    if bayesian:  # Only the ELBO can rise when a component goes.
        for removal in removals[: _TRIALS // 2]:
            yield removal.verb, partial(proposals.without, removal)
    empty = np.setdiff1d(np.arange(len(state.statistics)), proposals.occupied)
    splits = proposals.splits(task.loop.rng())
    pairs = [
        (removal, split)
        for removal in ([Removal(0.0, empty[0])] if len(empty) else removals[:_TRIALS])
        for split in splits[:_TRIALS]
        if split.component not in (removal.component, removal.into)
    ]
    pairs.sort(key=lambda pair: -pair[0].gain - pair[1].gain)
    for removal, split in pairs[:_TRIALS]:
        name = ("split" if bayesian else "restart") if len(empty) else f"{removal.verb} and split"
        yield name, partial(_replaced, proposals, removal, split)
    for merge in islice((removal for removal in removals if removal.into is not None), 2):
        yield "merge and split", partial(_resplit, proposals, merge.component, merge.into)


def _replaced(proposals: Proposals, removal: Removal, split: Split) -> Array:
    statistics = proposals.without(removal)
    statistics[[split.component, removal.component]] = proposals.halves(split, statistics)
    return statistics


def _resplit(proposals: Proposals, component: int, into: Any) -> Array | None:
    """Two components pooled, and halved another way."""
    both = [into, component]
    pooled, count = proposals.responsibilities[both].sum(axis=0), proposals.counts[both].sum()
    if not (split := proposals.split(into, pooled, count, proposals.task.loop.rng())):
        return None
    statistics = proposals.state.statistics.copy()
    statistics[both] = split.halves
    return statistics


def _swaps(state: State) -> Iterator[Move]:
    """Where components have fixed values of their own, each may have taken another's rows."""
    for pair in islice(combinations(range(len(state.statistics)), 2), 100):
        order = np.arange(len(state.statistics))
        order[[*pair]] = pair[::-1]
        yield "swap", partial(state.statistics.take, order, axis=0)


def _separating(task: Task, state: State) -> Iterator[Move]:
    """Near-equal components sit on a saddle, where gains vanish. Setting them apart leaves it."""
    family = task.problem.family
    if family.pinned:
        return
    mixing = {"weights", *family.mixing_parameters}
    own = {name: values for name, values in task.parameters(state).items() if name not in mixing}
    units, occupied = family.units(own), state.statistics[:, 0] >= task.problem.one_row
    points = np.hstack([values.reshape(len(values), -1) for values in own.values()])
    scales = np.hstack(
        [np.broadcast_to(units[name], own[name].shape).reshape(len(points), -1) for name in own]
    )
    for k in np.flatnonzero(occupied):
        near = occupied[:k] & (np.abs(points[:k] - points[k]) < 0.1 * scales[k]).all(axis=1)
        if near.any():
            twins = int(k), int(near.argmax())
            yield "merge and split", partial(_resplit, Proposals(task, state), *twins)
            return
