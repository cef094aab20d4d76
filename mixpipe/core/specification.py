"""A model without its parameters: mixing x components. An algorithm sees it as the family."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.special import gammaln, xlogy

from mixpipe.core.conditional import named_columns
from mixpipe.core.data import Data, Levels
from mixpipe.core.errors import MixpipeError, counted, unknown
from mixpipe.core.family import Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.joining import JointPrior, Layout, joined
from mixpipe.core.mixing import MixingScorer, Term, targets_in
from mixpipe.core.options import as_array
from mixpipe.core.parameters import Parameter
from mixpipe.core.part import Part, Product, parts_of, root_mean_square
from mixpipe.core.scorer import Scorer
from mixpipe.core.shrinkage import shrinks
from mixpipe.core.types import Array, Numbers, Parameters, Scales

AnyTerm = TypeVar("AnyTerm", bound=Term)
_SOFTMAX_COST = 20  # In multiplications, per row and component.


class Specification:
    """Its statistics are those of its parts side by side, then those of its terms."""

    def __init__(
        self,
        family: Family | Product,
        terms: tuple[Term, ...] = (),
        columns: tuple[str, ...] | None = None,
        levels: Levels | None = None,
    ) -> None:
        """`columns` and `levels` are given where there are covariates among them."""
        self.family, self.terms = family, terms
        self.columns, self.levels = columns or family.columns, levels or family.levels
        own = set(family.columns)
        self.modelled = np.flatnonzero([name in own for name in self.columns])
        if named := named_columns(family):
            self.modelled = np.array([*map(self.columns.index, named)])
        self.parts = [
            Part(part.name, part.family, self.modelled[part.indices], part.prefix)
            for part in parts_of(family)
        ]
        if isinstance(family, Product) and any(part.is_conditional for part in self.parts):
            raise MixpipeError("A regression cannot be one of several families. Use it alone.")
        self.layout = Layout(self.parts)
        self.held: Parameters = {}
        """The fixed parameters. A value that all components share serves any number of them."""
        self._alone = None if self.parts[0].prefix else self.parts[0].family

    def with_terms(self, *terms: Term) -> "Specification":
        other = copy(self)
        other.terms = terms
        vars(other).pop("declared", None)
        return other

    def term(self, kind: type[AnyTerm]) -> AnyTerm | None:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def _named(self, compute: Callable[[Part], dict[str, Any]]) -> dict[str, Any]:
        return {
            key: value for part in self.parts for key, value in part.named(compute(part)).items()
        }

    # What follows from the declarations.

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        each = [*(part.declared for part in self.parts), *(term.parameters for term in self.terms)]
        return {name: parameter for own in each for name, parameter in own.items()}

    @property
    def mixing_parameters(self) -> list[str]:
        return [name for term in self.terms for name in term.parameters]

    def declaration(self, name: str, values: Array) -> Parameter:
        return self.declared.get(name) or Parameter.like(values, len(self.modelled))

    def count_parameters(self, parameters: Parameters) -> int:
        """Those that are learned; fixed ones cost nothing."""
        return sum(self._free(parameters).values())

    def _free(self, parameters: Parameters) -> dict[str, int]:
        counts = {"weights": len(parameters["weights"]) - 1}
        for name, values in parameters.items():
            declared = self.declaration(name, values)
            counts.setdefault(name, declared.count(values.shape))
        counts |= self._named(lambda part: part.family.count_parameters(part.own(parameters)))
        return {name: count for name, count in counts.items() if name not in self.fixes}

    def given(self, values: dict[str, Numbers], like: Parameters, prefix: str) -> Parameters:
        """Values from the user, checked and shaped like the parameters `like`."""
        result = {}
        for name, value in values.items():
            if name not in like:
                raise unknown(f"parameter in {prefix}:", name, like)
            constraint = self.declaration(name, like[name]).constraint
            conform = self._weights if name == "weights" else constraint.conform
            result[name] = conform(f"{prefix}.{name}", value, like[name].shape)
        return result

    def _weights(self, key: str, value: Numbers, shape: tuple[int, ...]) -> Array:
        weights = as_array(key, value, shape)
        lacking = 1 - weights.sum()
        if (
            weights.min() <= 0
            or lacking < -1e-6
            or (lacking > 1e-6 and "noise_weight" not in self.declared)
        ):
            raise MixpipeError(f"{key} must be positive and sum to 1.")
        return weights

    def units(self, variables: Parameters) -> dict[str, Any]:
        """What counts as a large change in each of an algorithm's variables."""
        units: dict[str, Any] = {}
        for own in [
            *(part.units(variables) for part in self.parts),
            *(t.units() for t in self.terms),
        ]:
            units |= own
        return {
            name: units[name] if name in units else root_mean_square(values)
            for name, values in variables.items()
        }

    def derived(self, draws: Parameters) -> Parameters:
        def of(part: Part) -> Parameters:
            each = (p.constraint.derived(draws[name]) for name, p in part.declared.items())
            return {name: values for own in each for name, values in own.items()}

        return self._named(of)

    @property
    def coupled(self) -> bool:
        """Whether the components share a parameter."""
        return any(parameter.shared for parameter in self.declared.values())

    @property
    def rows_needed(self) -> int:
        """The fewest rows that give one component an estimate."""
        needs = (
            parameter.constraint.rows_needed(len(part.indices))
            for part in self.parts
            for name, parameter in part.declared.items()
            if name not in self.held and not shrinks(part.family)  # Which borrows what it lacks.
        )
        return max(needs, default=1 + self.regularised)

    def overfit(self, counts: Array) -> float:
        """How much more than usual a likelihood is raised by fitting, with so few rows each."""
        return sum(
            parameter.constraint.overfit(counts, len(part.indices))
            for part in self.parts
            for name, parameter in part.declared.items()
            if name not in self.held and not shrinks(part.family)
        )

    @property
    def width(self) -> int:
        """Roughly how many multiplications score one row under one component."""
        return self.layout.width

    def work(self, n_rows: int, n_components: int) -> int:
        """Roughly how many multiplications a pass takes."""
        return n_rows * n_components * (self.layout.width + _SOFTMAX_COST)

    # Fixed parameters, and components that must stay.

    @cached_property
    def fixes(self) -> dict[str, Numbers]:
        """All that the options fix."""
        own = {name: value for part in self.parts for name, value in part.fixes.items()}
        return own | (self.family.fixed or {})

    def hold(self, like: Parameters) -> None:
        """Check what is fixed against parameters of the right shapes, and keep it as `held`."""
        for name, values in self.given(self.fixes, like, "family.fixed").items():
            is_common = name != "weights" and (values == values[0]).all()
            self.held[name] = values[:1] if is_common else values
        for part in self.parts:
            part.family.held = part.own(self.held)

    def holding(self, parameters: Parameters) -> Parameters:
        """The parameters as they are reported, with the fixed ones at their values."""
        for name, values in self.held.items():
            parameters = parameters | {name: np.broadcast_to(values, parameters[name].shape).copy()}
        for term in self.terms:
            parameters = term.normalise(parameters)
        return parameters

    @property
    def pinned(self) -> bool:
        """Whether something is fixed about particular components, which then cannot be moved."""
        return "weights" in self.held or any(len(values) > 1 for values in self.held.values())

    @property
    def owners(self) -> Array:
        """The known class of each of the first components, which keep their numbers."""
        return np.concatenate([np.empty(0, int), *(term.owned for term in self.terms)])

    def occupied(self, counts: Array, one_row: float) -> Array:
        """The components that hold a row, to the nearest row, or that must stay."""
        stays = self.pinned | (counts >= one_row / 2)
        if self.terms:
            stays[: len(self.owners)] = stays[counts.argmax()] = True  # Noise may hold every row.
        return np.flatnonzero(stays)

    def keeping(self, parameters: Parameters, kept: Array) -> Parameters:
        """Some components, which share out the others' weight."""
        if len(kept) == len(parameters["weights"]):
            return parameters
        fewer = {name: values[kept] for name, values in parameters.items()}
        fewer["weights"] /= fewer["weights"].sum()
        return self.holding(fewer)

    # The pass and the update.

    def check_rows(self, rows: Array, first_row: int = 0) -> None:
        for part in self.parts:
            part.check(part.cells(rows), first_row)
        for term in self.terms:
            term.check(rows, first_row)

    def encode(self, rows: Array) -> Features:
        blocks = [part.family.encode(part.cells(rows)) for part in self.parts]
        block = blocks[0] if self._alone else joined(blocks)
        for term in self.terms:
            block = term.attach(block, rows)
        return block

    def scorer(self, parameters: Parameters, n_components: int | None = None) -> Scorer:
        scorer = self.layout.scorer([p.family.scorer(p.own(parameters)) for p in self.parts])
        return MixingScorer(scorer, self.terms, parameters, n_components) if self.terms else scorer

    @cached_property
    def regularised(self) -> bool:
        return any(shrinks(part.family) for part in self.parts)

    def penalised(self, parameters: Parameters) -> tuple[Scorer, float]:
        """The scorer that EM fits with, and the penalty for whatever is shrunk."""
        if not self.regularised:
            return self.scorer(parameters), 0.0
        each = [
            family.penalised(own) if shrinks(family) else (family.scorer(own), 0.0)
            for family, own in ((part.family, part.own(parameters)) for part in self.parts)
        ]
        scorer = self.layout.scorer([scorer for scorer, _ in each])
        scorer = MixingScorer(scorer, self.terms, parameters) if self.terms else scorer
        return scorer, float(sum(penalty for _, penalty in each))

    def occam_cost(self, parameters: Parameters, counts: Array) -> float:
        """The penalised log-likelihood less the log evidence. The weights have a flat prior, and
        what is not shrunk costs what BIC charges.
        """
        total, size = counts.sum(), len(counts)
        cost = gammaln(total + size) - gammaln(size) - gammaln(counts + 1).sum()
        cost += xlogy(counts, counts / total).sum()
        free = self._free(parameters)
        if free.pop("weights", None) is None:
            cost = 0.0
        for part in self.parts:
            if shrinks(part.family):
                cost += part.family.occam_cost(part.own(parameters), counts)
                free = {name: count for name, count in free.items() if name not in part.declared}
        return float(cost + sum(free.values()) * np.log(max(total, 1)) / 2)

    def statistics(
        self, block: Features, responsibilities: Array, like: Array | None = None
    ) -> Array:
        """Before there are parameters. The mixing is as in the statistics `like`, if any."""
        each = zip(self.parts, [block] if self._alone else block.parts, strict=True)
        own = [part.family.statistics(cells, responsibilities) for part, cells in each]
        return self.with_mixing(own[0] if self._alone else np.hstack(own), like)

    def with_mixing(self, statistics: Array, like: Array | None) -> Array:
        """The components' statistics, followed by the terms'."""
        if not self.terms:
            return statistics
        targets = np.concatenate([term.first_targets for term in self.terms])
        if like is not None:
            targets = targets_in(np.hstack([like[:, :1], self.split(like)[1]]))
        return np.hstack([statistics, statistics[:, :1] * targets])

    def split(self, statistics: Array) -> tuple[Array, Array]:
        """The components' statistics, and the terms'."""
        cut = statistics.shape[1] - sum(len(term.first_targets) for term in self.terms)
        return statistics[:, :cut], statistics[:, cut:]

    def by_part(self, statistics: Array) -> Iterator[tuple[Part, Array]]:
        own = self.split(statistics)[0] if self.terms else statistics
        return zip(self.parts, [own] if self._alone else self.layout.split(own), strict=True)

    def by_term(self, statistics: Array) -> Iterator[tuple[Term, Array]]:
        """Each term's statistics, after the count."""
        rest = self.split(statistics)[1]
        for term in self.terms:
            own, rest = np.hsplit(rest, [len(term.first_targets)])
            yield term, np.hstack([statistics[:, :1], own])

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        """The statistics of two sets of rows together, each counted `scales` times."""
        each = zip(self.by_part(first), self.by_part(second), strict=True)
        own = [part.family.combine(one, other, scales) for (part, one), (_, other) in each]
        mixing = scales[0] * self.split(first)[1] + scales[1] * self.split(second)[1]
        return np.hstack([*own, mixing])

    def scaled(self, statistics: Array, factor: float) -> Array:
        return self.combine(statistics, statistics, (factor, 0))

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        """All but the weights, at their greatest likelihood."""
        if self._alone and not self.terms:
            return self._alone.estimate(statistics, previous)
        parameters: Parameters = {}
        for part, own in self.by_part(statistics):
            parameters |= part.named(part.family.estimate(own, previous and part.own(previous)))
        for term, own in self.by_term(statistics):
            parameters |= term.estimate(own[:, 0], targets_in(own))
        return parameters

    def prior(self, sample: Data) -> Prior:
        priors = [part.family.prior(part.of(sample)) for part in self.parts]
        if self._alone and not self.terms:
            return priors[0]
        return JointPrior(self, priors, [term.prior() for term in self.terms])

    # What the search and the user ask of every part.

    def coordinates(self, sample: Data) -> Array:
        each = [part.family.coordinates(part.of(sample)) for part in self.parts]
        return np.hstack(each, dtype=float)  # Booleans cannot be subtracted, and bytes would wrap.

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        each = self.by_part(statistics)
        return np.any([p.family.collapsed(p.own(parameters), own) for p, own in each], axis=0)

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        weights = {"weights": parameters["weights"] / parameters["weights"].sum()}
        found = [note for term in self.terms for note in term.notes(data, parameters)]
        if self.parts[0].is_conditional and data.n_empty:
            found.append(
                f"Left out of the fit as incomplete: {counted(data.n_empty, 'row')}. "
                "Such rows are still assigned."
            )
        data = data if data.columns == self.parts[0].family.columns else data.sample()
        each = (
            part.family.notes(part.of(data), part.own(parameters) | weights) for part in self.parts
        )
        return found + [note for notes in each for note in notes]
