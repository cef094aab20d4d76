"""A two-component fit, taken apart so that contracts can vary one thing at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixpipe.algorithms.acceleration import accelerated
from mixpipe.backends import CPU
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Data
from mixpipe.core.specification import Specification
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.starts import start
from mixpipe.fitting.task import Task, opened
from mixpipe.testing.contracts import agree, require

N_COMPONENTS = 2


@dataclass
class Trial(Task):
    """Its problem stands after the warm-up, where the objective is the final one."""

    label: str
    """Where a failure happened, as in "under EM"."""

    @cached_property
    def first(self) -> State:
        state = start(replace(self, problem=self.at(0)), "kmeans", N_COMPONENTS, self.loop.rng())
        for iteration in range(1, self.problem.iteration):
            state = self.algorithm.step(self.at(iteration), state)
        return state

    @cached_property
    def last(self) -> State:
        return self.settle(self.problem, self.first, 1e-8)

    def settle(self, problem: Problem, state: State, tolerance: float) -> State:
        for _ in range(300):
            before, state = state, accelerated(self.algorithm, problem, state)
            if not abs(state.objective - before.objective) > tolerance:
                break
        return state

    def model(self, state: State) -> Model:
        return Model(self.problem.family, self.parameters(state))

    @contextmanager
    def on(self, data: Data, block_rows: int | None = None) -> Iterator[Problem]:
        """The same family and prior on other rows."""
        with CPU(1, block_rows).open(data, self.problem.family, N_COMPONENTS) as rows:
            yield self.problem._replace(rows=rows)

    def evaluate(self, state: State, data: Data, block_rows: int | None = None) -> State:
        with self.on(data, block_rows) as problem:
            return self.algorithm.evaluate(problem, state.variables)


@contextmanager
def open_trial(family: Any, algorithm: Algorithm, data: Data, label: str) -> Iterator[Trial]:
    """For a family that is bound to the data."""
    plan = Plan(family, algorithm, N_COMPONENTS, backend=CPU(threads=1))
    with opened(data, Specification(family), plan, data) as task:
        yield Trial(task.at(algorithm.warm_up + 1), algorithm, data, task.monitor, label)


def monotone(trials: list[Trial]) -> None:
    for trial in trials:
        state = trial.first
        for step in range(trial.problem.iteration, trial.problem.iteration + 20):
            before, state = state.objective, trial.algorithm.step(trial.at(step), state)
            require(
                state.objective >= before - 1e-10 * max(abs(before), trial.data.n_rows),
                f"The {trial.algorithm.objective_name} must never fall, but {trial.label} "
                f"step {step} took it from {before:.12g} to {state.objective:.12g}.",
            )


def blocks_add(trials: list[Trial]) -> None:
    for trial in trials:
        whole, data, family = trial.first, trial.data, trial.problem.family
        require(
            _alike(trial.evaluate(whole, data, block_rows=37), whole),
            f"Cutting the rows into blocks changes the result of a pass {trial.label}. "
            "A row's score and statistics must not depend on the rows beside it.",
        )
        head, tail = (trial.evaluate(whole, data.take(cut)) for cut in (slice(15), slice(15, None)))
        require(
            agree(family.combine(head.statistics, tail.statistics), whole.statistics),
            f"`combine` of two parts' statistics differs from those of the whole {trial.label}.",
        )


def weights_are_repeats(trials: list[Trial]) -> None:
    for trial in trials:
        data = trial.data
        counts = np.arange(data.n_rows) % 4
        weighted = trial.evaluate(trial.first, replace(data, weights=counts.astype(float)))
        repeated = trial.evaluate(trial.first, data.take(np.arange(data.n_rows).repeat(counts)))
        require(
            _alike(weighted, repeated),
            f"A row of weight w must count as w copies of it, but {trial.label} it does not.",
        )


def _alike(first: State, second: State) -> bool:
    return agree(first.statistics, second.statistics) and agree(first.objective, second.objective)
