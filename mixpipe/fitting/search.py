"""All that comes before the final run: which model to fit, and from where."""

from contextlib import AbstractContextManager, ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.specification import Specification
from mixpipe.core.types import Parameters
from mixpipe.families import Auto
from mixpipe.fitting.criteria import criterion_of, hold_out
from mixpipe.fitting.fit_table import notes_on_choice, tabulated
from mixpipe.fitting.lrt import p_values, require_testable
from mixpipe.fitting.moves import best_start, finished, moved
from mixpipe.fitting.plan import MAX_COMPONENTS, Plan
from mixpipe.fitting.results import Choice, Frame, Run, Start
from mixpipe.fitting.runs import ROUGH, is_spent, iterate
from mixpipe.fitting.selection import Selection
from mixpipe.fitting.starts import start
from mixpipe.fitting.task import TYPICAL_SIZE, Monitor, Task, is_batched, opened
from mixpipe.inference.identification import most_identified

_MOST_WORK = 5e9  # Multiplications in a pass, of which a search would take hundreds.
_MANY = 100  # Components, where the user has set no limit.


def subsample_size(data: Data, family: Specification, plan: Plan) -> int:
    """How many rows a search looks at: as many as make a pass take a few milliseconds."""
    size = plan.size or TYPICAL_SIZE
    budget = 5e7 if plan.size else 2e8  # Telling sizes apart takes more rows than telling starts.
    budget *= len(data.columns) / (cells := data.source.row_cells)  # Sparse rows cost less.
    affordable = min(100_000, budget / family.work(1, size), 5e7 / cells)
    return int(max(affordable, 10_000, 10 * size * family.rows_needed))


def with_tolerance(plan: Plan, tol: float) -> Plan:
    algorithm = copy(plan.algorithm)
    algorithm.tol = tol
    return replace(plan, algorithm=algorithm)


@dataclass
class Search:
    data: Data
    variants: dict[str, Specification]
    plan: Plan
    monitor: Monitor
    plain: bool = False
    """Whether the start is found some other way, so the final run takes the rows as they are."""

    def __post_init__(self) -> None:
        data, plan = self.data, self.plan
        label, family = list(self.variants.items())[-1]
        limit = subsample_size(data, family, plan)
        if family.work(min(limit, data.n_rows), plan.size or 1) > _MOST_WORK:
            self.plan = plan = replace(plan, search=False)
        is_unasked = isinstance(plan.family, Auto) and not plan.family.covariance
        if plan.size and not plan.search and is_unasked and not self.plain:
            self.variants = {label: family}  # One start, of the most general structure.
        self.choosing = plan.size is None or len(self.variants) > 1 or plan.lrt > 0
        self.racing = plan.search and isinstance(plan.init, str)
        self.subsample = self.rows = data
        if not self.plain and (self.choosing or self.racing) and isinstance(plan.init, str):
            subsample = data.thin(limit, plan.seed)
            # Where the fit goes on to all the rows, the backend finds any bad cell that it lacks.
            if data.n_rows <= limit or not _is_sound(family, subsample):
                data.source.fold(
                    lambda at, piece: family.check_rows(piece.rows, at), lambda *_: None
                )
            apart = data.has_sampling_weights and plan.criterion == "held_out"  # Each is one draw.
            self.subsample = subsample if apart else subsample.distinct()
            if data.n_rows <= limit and not is_batched(plan.algorithm, data):
                self.rows = self.subsample  # Then the order of the rows cannot change a digit.

    @cached_property
    def moving(self) -> bool:
        """Whether the final run tries moves. Otherwise the search has, on its subsample."""
        plan = self.plan
        if self.plain or is_batched(plan.algorithm, self.data):
            return False
        return plan.search and self.rows is self.subsample

    def choose(self) -> tuple[Choice, Run | Start | None]:
        """The winning model, and its run on the subsample unless there was nothing to compare."""
        if not (self.choosing or self.racing):
            return Choice(next(iter(self.variants))), None
        plan, seen, unseen = self.plan, self.subsample, None
        if self.choosing and plan.criterion == "held_out":
            seen, unseen = hold_out(seen, np.random.default_rng(plan.seed))
        settled = self.choosing or self.rows is self.subsample
        near = with_tolerance(
            plan.for_samples, max(plan.algorithm.tolerance, 1e-9 if settled else ROUGH)
        )
        with ExitStack() as stack:
            tasks = {
                label: stack.enter_context(self._opened(seen, family, near))
                for label, family in self.variants.items()
            }
            label, task = next(iter(tasks.items()))
            if self.choosing:
                choice, run = self._selected(tasks, unseen, near)
            else:
                self.monitor.stage = "racing several starts"
                choice, run = Choice(label), best_start(task, plan.init, plan.size or 1)
                if not settled:
                    self.monitor.stage = "trying moves"
                    run = finished(task, run, searching=True)
            if seen is not self.rows:  # It was fitted to a sample, and will start on all the rows.
                task, state = tasks[choice.variant], run.state
                parameters = task.parameters(state)
                if plan.size is None:
                    parameters = task.algorithm.conclude(task.problem, state).parameters
                return choice, Start(parameters, run.skipped + run.iteration)
        return choice, run

    def _selected(
        self, tasks: dict[str, Task], unseen: Data | None, plan: Plan
    ) -> tuple[Choice, Run]:
        task = next(iter(tasks.values()))
        if plan.lrt:
            require_testable(task)
        criterion = criterion_of(plan, task.problem.family)
        patience = plan.max_components if plan.max_components < MAX_COMPONENTS else _MANY
        settings = self._sizes(task), criterion, plan.init, plan.search, unseen
        selection = Selection(tasks, *settings, self.monitor, patience, plan.lrt > 0)
        winner = selection.run()
        tests = p_values(selection, plan) if plan.lrt else {}
        table = tabulated(selection, tests, self.data.has_sampling_weights)
        return Choice(winner.label, table, notes_on_choice(table, plan)), winner.run

    def _sizes(self, task: Task) -> range:
        if self.plan.size:
            return range(self.plan.size, self.plan.size + 1)
        fewest = max(1, len(task.problem.family.owners))
        if task.data.known is not None and not has_unknown(task.data):
            return range(fewest, fewest + 1)  # No row could belong to another.
        most = min(self.plan.max_components, task.data.n_rows)
        if not self.plan.subclasses:  # Of a class's components, only their sum matters.
            most = most_identified(task.problem.family, self.subsample, most)
        return range(fewest, max(fewest, most) + 1)

    def opened(self, family: Specification) -> AbstractContextManager[Task]:
        return self._opened(self.rows, family, self.plan)

    def _opened(
        self, rows: Data, family: Specification, plan: Plan
    ) -> AbstractContextManager[Task]:
        # Shrunk components are so alike that their neighbours can take all their rows.
        keeps_size = family.regularised and self._is_size_due
        return opened(rows, family, plan, self.subsample, self.monitor, keeps_size)

    @cached_property
    def _is_size_due(self) -> bool:
        """Whether K is given, with a distinct row for each. Covariates would set the weights."""
        size = self.plan.size
        if not size or self.plain or self.data.covariates:
            return False
        samples = self.subsample.sample, partial(self.subsample.thin, 100 * size)
        return any(sample().distinct().n_rows >= size for sample in samples)

    def first_run(
        self, task: Task, choice: Choice, found: Run | Start | None
    ) -> tuple[Run, list[Frame]]:
        """The final run as it begins, and the iterations that led there."""
        plan = self.plan
        if found is None:
            return Run(start(task, plan.init, plan.size or 1, np.random.default_rng(plan.seed))), []
        if isinstance(found, Start):
            state = task.algorithm.start(task.at(found.skipped), found.parameters)
            if choice.owners is not None:  # What each class shared within itself, all now share.
                state = task.algorithm.step(task.at(found.skipped), state)
            return Run(state, skipped=found.skipped), []
        path = [frame for frame in found.path if frame.objective < found.state.objective]
        room = plan.algorithm.usual_iterations // 2  # The rest is left to finish in.
        path = path[max(0, len(path) - room) :]
        names = [*(frame.move for frame in path), found.move]
        return Run(
            found.state,
            len(path),
            found.skipped + found.iteration - len(path),
            best=found.best,
            searched_at=found.state.objective if choice.table else -np.inf,
            moves=tuple((index, name) for index, name in enumerate(names) if index and name),
        ), path

    def converge(self, task: Task, run: Run, final: bool) -> Run:
        algorithm = task.algorithm
        self.monitor.stage = "trying moves" if final else "finding where to start"
        then = partial(moved, task, self.moving) if algorithm.tol else None
        return iterate(task, run, partial(is_spent, algorithm), then, final)

    def optimum(self) -> tuple[Choice, Parameters, float]:
        """The search and a whole run, of which only the result is kept."""

        def work() -> tuple[Choice, Parameters, float]:
            choice, found = self.monitor.loop.once(self.choose)
            with self.opened(self.variants[choice.variant]) as task:
                state = self.converge(task, self.first_run(task, choice, found)[0], False).state
                return (
                    choice,
                    task.algorithm.conclude(task.problem, state).parameters,
                    state.objective,
                )

        return self.monitor.loop.once(work)


def has_unknown(data: Data) -> bool:
    return data.source.fold(lambda _, piece: bool(np.isnan(piece.rows[:, [-1]].sum())), max)


def _is_sound(family: Specification, sample: Data) -> bool:
    try:
        family.check_rows(sample.rows)
    except MixpipeError:
        return False
    return True
