"""All that comes before a run's own path: which model to fit, and from where."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from mixpipe.algorithms.starts import Starts, blank
from mixpipe.core.algorithm import Problem
from mixpipe.core.data import Data
from mixpipe.core.family import Family
from mixpipe.plan import Plan
from mixpipe.results import Choice
from mixpipe.search.climbing import Climb
from mixpipe.search.criteria import MAXIMISED, Scores, hold_out
from mixpipe.search.moves import best_of, improved, restarts
from mixpipe.search.selection import Selection

_TYPICAL_SIZE = 8


def scout_rows(data: Data, family: Family, plan: Plan) -> int:
    """How many rows a search looks at: as many as make a pass take a few milliseconds."""
    size = plan.size or _TYPICAL_SIZE
    budget = 5e7 if plan.size else 2e8  # Telling sizes apart takes more rows than telling starts.
    affordable = min(100_000, budget / family.work(1, size), 5e7 / len(data.columns))
    return int(max(affordable, 10_000, 10 * size * family.rows_needed))


@contextmanager
def opened(data: Data, family: Family, plan: Plan, evidence: Data) -> Iterator[Starts]:
    """The problem of fitting these rows, with a prior that follows the rows in `evidence`."""
    with plan.backend.open(data, family, plan.size or _TYPICAL_SIZE) as rows:
        rows.prepare()
        problem = Problem(family, rows)
        if family.fixes and not family.held:
            family.hold(blank(problem, data, plan.size or 1))
        if plan.algorithm.bayesian:
            problem = problem._replace(prior=family.prior(evidence.sample()))
        yield Starts(problem, plan.algorithm, data)


def explore(
    scout: Data,
    variants: dict[str, Family],
    plan: Plan,
    with_moves: bool,
    report: Callable[[str], object],
) -> tuple[Choice, Climb]:
    """The winning climb. With only one model to fit, its moves may be left to the caller."""
    rng, seen, unseen = np.random.default_rng(plan.seed), scout, None
    choosing = plan.size is None or len(variants) > 1
    if choosing and plan.criterion == "held_out":
        seen, unseen = hold_out(scout, rng)
    with ExitStack() as stack:
        problems = {
            label: stack.enter_context(opened(seen, family, plan, scout))
            for label, family in variants.items()
        }
        if not choosing:
            [(label, starts)] = problems.items()
            report("racing several starts")
            climb = best_of(restarts(starts, plan.init, plan.size or 1, rng))
            return Choice(label), improved(climb, rng) if with_moves else climb

        sizes = range(plan.size or 1, (plan.size or min(plan.max_components, seen.n_rows)) + 1)
        criterion = "elbo" if plan.algorithm.bayesian else plan.criterion
        selection = Selection(
            problems, sizes, criterion, plan.init, plan.search, unseen, rng, report
        )
        winner = selection.run()

    candidates = [selection.table[key] for key in sorted(selection.table)]
    lines = zip(*(candidate.scores for candidate in candidates), strict=True)
    table = {name: np.array(column) for name, column in zip(Scores._fields, lines, strict=True)}
    table = {
        name: column for name, column in table.items() if name == criterion or name not in MAXIMISED
    }
    table["chosen"] = np.array([candidate is winner for candidate in candidates])
    table["criterion"] = np.full(len(candidates), criterion)
    notes: tuple[str, ...] = ()
    if plan.size is None and winner.scores.n_components == plan.max_components > 1:
        notes = (f"The best fit has max_components={plan.max_components}; more may be better.",)
    larger = table["n_components"] > winner.scores.n_components
    if larger.any() and table["collapsed"][larger].all():
        notes = (
            "Every larger model collapsed onto tied values or too few rows, and was set aside.",
        )
    return Choice(winner.label, table, notes), winner.climb
