"""Several components for each known class (Fraley and Raftery 2002, section 6.2).

Each class is searched on its own rows. The final run then fits all the components together.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import Piece
from mixpipe.core.specification import Specification
from mixpipe.core.types import Parameters, stacked
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Choice, Start
from mixpipe.fitting.search import Search, subsample_size, with_tolerance
from mixpipe.fitting.task import Monitor
from mixpipe.mixing import Known


def with_owners(variants: dict[str, Specification], choice: Choice) -> dict[str, Specification]:
    if choice.owners is None:
        return variants
    family = variants[choice.variant]
    terms = (
        replace(term, owners=choice.owners) if isinstance(term, Known) else term
        for term in family.terms
    )
    return {choice.variant: family.with_terms(*terms)}


def choose_subclasses(
    data: Data, variants: dict[str, Specification], plan: Plan, monitor: Monitor
) -> tuple[Choice, Start]:
    """One variant serves all the classes: that whose BICs, or ELBOs, add up best."""
    assert data.known is not None
    if not isinstance(plan.init, str) or next(iter(variants.values())).fixes.keys() & {"weights"}:
        raise MixpipeError(
            "subclasses finds its own start and weights; leave out init and fixed weights."
        )
    limit = subsample_size(data, list(variants.values())[-1], plan)
    plan = with_tolerance(plan.for_samples, max(plan.algorithm.tol, 1e-6))

    def of_class(code: int) -> dict[str, tuple[Parameters, float]]:
        members = data.changed(partial(_members, code), data.own_columns)
        rows = members.thin(limit, plan.seed)
        # A class with fewer rows than were asked for gets a component for each.
        own = replace(plan, n_components=min(plan.size, rows.n_rows) if plan.size else "auto")
        found = {}
        for label, family in variants.items():
            monitor.context = f"class {data.known[code]}: "  # type: ignore[index]
            _, parameters, objective = Search(
                rows, {label: family.with_terms()}, own, monitor
            ).optimum()
            model = Model(family.with_terms(), parameters)
            cost = (
                -2 * objective
                if plan.algorithm.bayesian
                else model.bic(objective, rows.total_weight)
            )
            found[label] = (
                parameters | {"weights": parameters["weights"] * members.total_weight},
                cost,
            )
        return found

    classes = [monitor.loop.once(partial(of_class, code)) for code in range(len(data.known))]
    monitor.context = ""
    label = min(variants, key=lambda label: sum(found[label][1] for found in classes))
    each = [found[label][0] for found in classes]
    owners = np.repeat(np.arange(len(each)), [len(own["weights"]) for own in each])
    parameters = stacked(each)
    parameters["weights"] /= parameters["weights"].sum()
    for term in variants[label].terms:
        parameters |= term.estimate(
            parameters["weights"], np.tile(term.first_targets, (len(owners), 1))
        )
    return Choice(label, owners=owners), Start(
        variants[label].holding(parameters), plan.algorithm.warm_up
    )


def _members(code: int, _: int, piece: Piece) -> Piece:
    cells = piece.rows[:, [-1]]
    own = (cells.toarray() if hasattr(cells, "toarray") else cells)[:, 0] == code
    return Piece(piece.rows[:, :-1], own * (1.0 if piece.weights is None else piece.weights))
