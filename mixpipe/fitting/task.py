"""One specification on one set of rows, opened for passes, within a fit that is being watched."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from mixpipe.algorithms import EM
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Data
from mixpipe.core.features import Features
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.loop import Loop
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Checkpoint, Progress, Run, Watcher, ignore

TYPICAL_SIZE = 8


class Monitor:
    """Tells the watcher of every iteration, with a checkpoint that it may store."""

    def __init__(
        self, seed: int, watch: Watcher = ignore, resume: Checkpoint | None = None
    ) -> None:
        self.choice, self.run, position = resume or Checkpoint()
        self.loop, self.watch, self.stage = Loop(seed, position), watch, ""
        self.context = ""
        """Goes before the stage, where a whole search is one step of something larger."""

    def show(self, task: "Task", run: Run, final: bool) -> None:
        position = self.loop.position
        if final:
            self.run = run
        # The final run is stored in a form of its own, which every release can read.
        checkpoint = Checkpoint(
            self.choice, self.run, None if position.value is self.run else position
        )
        stage = "fitting" if final else self.context + self.stage
        self.watch(Progress(stage, final, run, task.problem, task.algorithm, checkpoint))


@dataclass
class Task:
    problem: Problem
    algorithm: Algorithm
    data: Data
    monitor: Monitor

    @property
    def loop(self) -> Loop:
        return self.monitor.loop

    @cached_property
    def sample(self) -> Data:
        """Starts and moves are made from it."""
        return self.data.sample().distinct()

    @cached_property
    def block(self) -> Features:
        return self.problem.family.encode(self.sample.rows)

    @cached_property
    def points(self) -> Array:
        return self.problem.family.coordinates(self.sample)

    def statistics(self, responsibilities: Array, like: Array | None = None) -> Array:
        """From K x n responsibilities for the sample, scaled up to all the rows."""
        sample = self.sample
        weights = sample.row_weights() * (self.problem.rows.total_weight / sample.total_weight)
        weighted = np.multiply(responsibilities, weights, order="C")
        return self.problem.family.statistics(self.block, weighted, like)

    def at(self, iteration: int) -> Problem:
        problem = self.problem
        return Problem(problem.family, problem.rows, problem.prior, iteration, *problem[4:])

    def parameters(self, state: State) -> Parameters:
        return self.algorithm.parameters(self.problem, state.variables)

    def merit(self, state: State) -> float:
        """The objective, less what components owe to having few rows for their covariances."""
        if self.algorithm.bayesian:
            return state.objective
        return state.objective - self.problem.family.overfit(state.statistics[:, 0])

    def collapsed(self, state: State) -> list[int]:
        """The components that hold rows, but only as a spike."""
        family = self.problem.family
        occupied = family.occupied(state.statistics[:, 0], self.problem.one_row)
        statistics = state.statistics[occupied]
        if self.algorithm.bayesian:  # A prior hides a spike, but does not make it a cluster.
            parameters = EM().update(self.problem, statistics, None)
        else:
            parameters = {name: values[occupied] for name, values in self.parameters(state).items()}
        return occupied[family.collapsed(parameters, statistics)].tolist()


@contextmanager
def opened(
    data: Data,
    family: Specification,
    plan: Plan,
    evidence: Data,
    monitor: Monitor | None = None,
    keeps_size: bool = False,
) -> Iterator[Task]:
    """The task of fitting these rows, with a prior that follows the rows in `evidence`."""
    with plan.backend.open(data, family, plan.size or TYPICAL_SIZE) as rows:
        rows.prepare()
        if family.fixes and not family.held:
            family.hold(blank(family, data, plan.size or 1))
        prior = family.prior(evidence.sample()) if plan.algorithm.bayesian else None
        numbered = family.pinned or bool(len(family.owners)) or not isinstance(plan.init, str)
        problem = Problem(family, rows, prior, 0, data.one_row, data.n_rows, numbered, keeps_size)
        yield Task(problem, plan.algorithm, data, monitor or Monitor(plan.seed))


def is_batched(algorithm: Algorithm, data: Data) -> bool:
    return (algorithm.batch_size or inf) < data.n_rows


def pooled(family: Specification, sample: Data, n_components: int) -> Parameters:
    """K copies of one component fitted to all of a sample."""
    own = n_components if family.pinned else 1  # Otherwise one estimate serves them all.
    statistics = family.statistics(family.encode(sample.rows), sample.row_weights()[None])
    estimates = family.estimate(statistics.repeat(own, axis=0), None).items()
    copies = {name: values.repeat(n_components // own, axis=0) for name, values in estimates}
    return family.holding({"weights": np.full(n_components, 1 / n_components), **copies})


def blank(family: Specification, data: Data, n_components: int) -> Parameters:
    """Parameters of the right shapes, at the least cost."""
    with np.errstate(all="ignore"):  # One row need not give finite ones.
        return pooled(family, Data(data.sample().rows[:1]), n_components)
