"""Several components for each known class (Fraley and Raftery 2002, section 6.2).

Each class is searched on its own rows. The final run then fits all the components together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import Piece
from mixpipe.core.specification import Specification
from mixpipe.core.types import Parameters, stacked
from mixpipe.fitting.criteria import evidence
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Choice, Start
from mixpipe.fitting.search import Search, has_unknown, subsample_size, with_tolerance
from mixpipe.fitting.task import Monitor
from mixpipe.mixing import Known

_Joint = tuple[tuple[bool, float], Choice, Start]  # Whether it collapsed and its cost come first.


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
    if not isinstance(plan.init, str) or next(iter(variants.values())).fixes.keys() & {"weights"}:
        raise MixpipeError(
            "subclasses finds its own start and weights; leave out init and fixed weights."
        )
    limit = subsample_size(data, list(variants.values())[-1], plan)
    plan = with_tolerance(plan.for_samples, max(plan.algorithm.tolerance, 1e-6))
    return _Subclasses(data, variants, plan, monitor, limit).choose()


@dataclass
class _Subclasses:
    data: Data
    variants: dict[str, Specification]
    plan: Plan
    monitor: Monitor
    limit: int

    def choose(self) -> tuple[Choice, Start]:
        """A class's own rows may be too few to count its components, so the counts then change
        for as long as that improves the fit to all the rows."""

        def known(code: int) -> Data:
            return self.data.changed(partial(_members, code), self.data.own_columns)

        sample = self.data.thin(self.limit, self.plan.seed)
        # Only a fit to all the classes shows what it is worth that they share a covariance.
        singles = (self._separately(known, label, 1) for label in self.variants)
        single = min((self._jointly(sample, *each) for each in singles), key=lambda each: each[0])
        starts = [] if (self.plan.size or 0) > 1 else [single]
        if self.plan.size != 1:
            found = self._separately(known, single[1].variant, self.plan.size)
            starts.insert(0, self._jointly(sample, *found))

        def improved(best: _Joint) -> _Joint | None:
            for neighbour in self._neighbours(sample, *best[1:]):
                other = self._jointly(sample, *neighbour)
                # Less than 2 units of BIC is no evidence (Kass and Raftery 1995).
                if other[0] < (best[0][0], best[0][1] - 2):
                    return other
            return None

        ends = [self.monitor.loop(each, improved) for each in starts]
        return min(ends, key=lambda each: each[0])[1:]

    def _neighbours(
        self, sample: Data, choice: Choice, start: Start
    ) -> Iterator[tuple[Choice, Start]]:
        """Without one class's lightest component; then with all classes searched afresh."""
        owners, family = choice.owners, self.variants[choice.variant]
        assert owners is not None
        for code in () if self.plan.size else np.flatnonzero(np.bincount(owners) > 1):
            lightest = np.where(owners == code, start.parameters["weights"], np.inf).argmin()
            kept = np.delete(np.arange(len(owners)), lightest)
            fewer = family.keeping(start.parameters, kept)
            yield choice._replace(owners=owners[kept]), start._replace(parameters=fewer)
        if has_unknown(sample):
            yield self._separately(
                self._dealt(sample, choice, start), choice.variant, self.plan.size
            )

    def _separately(
        self, members: Callable[[int], Data], label: str, size: int | None
    ) -> tuple[Choice, Start]:
        plan, monitor, names = self.plan, self.monitor, self.data.known
        family = self.variants[label]
        assert names is not None

        def of_class(code: int) -> Parameters:
            rows = (whole := members(code)).thin(self.limit, plan.seed)
            # A class with fewer rows than were asked for gets a component for each.
            own = replace(plan, n_components=min(size, rows.n_rows) if size else "auto")
            monitor.context = f"class {names[code]}: "
            parameters = Search(rows, {label: family.with_terms()}, own, monitor).optimum()[1]
            monitor.context = ""
            return parameters | {"weights": parameters["weights"] * whole.total_weight}

        each = [monitor.loop.once(partial(of_class, code)) for code in range(len(names))]
        owners = np.repeat(np.arange(len(each)), [len(own["weights"]) for own in each])
        parameters = stacked(each)
        parameters["weights"] /= parameters["weights"].sum()
        for term in family.terms:
            targets = np.tile(term.first_targets, (len(owners), 1))
            parameters |= term.estimate(parameters["weights"], targets)
        start = Start(family.holding(parameters), plan.algorithm.warm_up)
        return Choice(label, owners=owners), start

    def _jointly(self, sample: Data, choice: Choice, start: Start) -> _Joint:
        family = with_owners(self.variants, choice)[choice.variant]
        search = Search(sample, self.variants, self.plan, self.monitor, plain=True)

        def work() -> _Joint:
            with search.opened(family) as task:
                state = search.converge(task, search.first_run(task, choice, start)[0], False).state
                parameters = task.parameters(state)
                is_elbo = self.plan.algorithm.bayesian
                cost = -2 * (state.objective if is_elbo else evidence(family, parameters, state))
                collapsed = bool(task.collapsed(state))
                return (collapsed, cost), choice, start._replace(parameters=parameters)

        return self.monitor.loop.once(work)

    def _dealt(self, sample: Data, choice: Choice, start: Start) -> Callable[[int], Data]:
        """Each class's rows, when every row draws its class, as in stochastic EM."""
        model = Model(with_owners(self.variants, choice)[choice.variant], start.parameters)
        known = model.family.term(Known)
        assert known
        bounds = known.by_class(model.responsibilities(sample.rows)).cumsum(axis=1)
        codes = (bounds < self.monitor.loop.rng().random((sample.n_rows, 1))).sum(axis=1)
        cells = sample.changed(lambda _, piece: Piece(piece.rows[:, :-1]), sample.own_columns)
        return lambda code: replace(cells, weights=sample.row_weights() * (codes == code))


def _members(code: int, _: int, piece: Piece) -> Piece:
    cells = piece.rows[:, [-1]]
    own = (cells.toarray() if hasattr(cells, "toarray") else cells)[:, 0] == code
    return Piece(piece.rows[:, :-1], own * (1.0 if piece.weights is None else piece.weights))
