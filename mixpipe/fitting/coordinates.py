"""A model's free coordinates, and ln p(row, component) as a function of them.

That logarithm is a sum of terms: the log prior, and each part's log-density. A component's density
follows its own parameters alone, so one difference gives the derivative for all K of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from operator import add

import numpy as np

from mixpipe.backends import expect_block
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.features import Features
from mixpipe.core.mixing import MixingScorer
from mixpipe.core.parameters import CONSTRAINTS
from mixpipe.core.part import Part
from mixpipe.core.shrinkage import shrinks
from mixpipe.core.source import Piece
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.model import Model
from mixpipe.inference import ties
from mixpipe.inference.charts import Chart, chart_of

STEP = 1e-3
"""Of differences, in units of which one row holds about one unit of information."""
_SAMPLE_CELLS = 200_000
_DISTURBANCE = 1e-4


class Summand(ABC):
    """One term, as a function of p offsets that every component takes in its own charts."""

    shrunk = False
    basis: Array
    """K x p x P: the offsets that each of the term's P free coordinates gives each component."""
    bounded: Array
    """P: which of those are logarithms."""

    def __init__(self, model: Model, charts: dict[str, Chart]) -> None:
        self.model, self.charts = model, charts
        self.moving = {name: chart.free.any(axis=0) for name, chart in charts.items()}
        ends = np.cumsum([0, *(moving.sum() for moving in self.moving.values())])
        self.spans = dict(zip(charts, map(slice, ends, ends[1:]), strict=True))
        self.size = int(ends[-1])

    @abstractmethod
    def encode(self, rows: Array) -> Features: ...

    @abstractmethod
    def parameters(self, offsets: Array) -> Parameters: ...

    @abstractmethod
    def logs(self, block: Features, offsets: Array) -> Array:
        """K x B."""

    def _moved(self, offsets: Array) -> Parameters:
        moved = {}
        for name, chart in self.charts.items():
            own = np.zeros((len(chart.values), self.moving[name].size))
            own[:, self.moving[name]] = offsets[self.spans[name]]
            moved[name] = chart.at(own)
        return moved

    def slopes(self, function: Callable[[Array], Array], span: slice = slice(None)) -> Array:
        """Central differences of a K x B function of the offsets: K x B x p."""
        steps = STEP * np.eye(self.size)[span]
        if not len(steps):
            return np.empty((*function(np.zeros(self.size)).shape, 0))
        return np.stack([function(step) - function(-step) for step in steps], axis=2) / (2 * STEP)

    def finite_logs(self, block: Features) -> Callable[[Array], Array]:
        """A component that a row cannot be in has no responsibility, so any number will do."""
        return lambda offsets: self.logs(block, offsets).clip(-1e100)

    def calibrate(self, rows: Array, responsibilities: Array, pooled: set[str]) -> None:
        """Give real parameters the units in which a step is small, but not lost in rounding."""
        logs = self.finite_logs(self.encode(rows))
        for name, chart in self.charts.items():
            for _ in range(2 * (type(chart) is Chart)):  # The first steps may be far too long.
                slopes = self.slopes(logs, self.spans[name])
                own = responsibilities[: len(slopes)]
                information, counts = (slopes.mT * own[:, None]) @ slopes, own.sum(axis=1)
                if name in pooled:
                    chart.whiten(information.sum(axis=0, keepdims=True) / counts.sum())
                else:
                    chart.whiten(information / counts.clip(1e-100)[:, None, None])

    def tie(self, bases: dict[str, Array], n_components: int) -> None:
        counts = [basis.shape[2] for basis in bases.values()]
        self.basis = np.zeros((n_components, self.size, sum(counts)))
        for (name, basis), end, count in zip(bases.items(), np.cumsum(counts), counts, strict=True):
            self.basis[:, self.spans[name], end - count : end] = basis[:, self.moving[name]]
        self.bounded = np.array([self.charts[name].bounded for name in bases], bool).repeat(counts)


class Density(Summand):
    def __init__(self, model: Model, part: Part) -> None:
        family, units = model.family, model.family.units(model.parameters)
        self.part, self.shrunk = part, shrinks(part.family)
        self.declared = {
            name: family.declaration(name, values)
            for name, values in part.named(part.own(model.parameters)).items()
            if name not in ("weights", *family.mixing_parameters)
        }
        charts = {
            name: chart_of(each.constraint, model.parameters[name], 1e-3 * units[name])
            for name, each in self.declared.items()
            if name not in family.fixes
        }
        super().__init__(model, charts)

    def encode(self, rows: Array) -> Features:
        return self.part.family.encode(self.part.cells(rows))

    def parameters(self, offsets: Array) -> Parameters:
        return self.model.parameters | self._moved(offsets)

    def logs(self, block: Features, offsets: Array) -> Array:
        family, own = self.part.family, self.part.own(self.parameters(offsets))
        return (family.penalised(own)[0] if shrinks(family) else family.scorer(own)).score(block)[0]


class LogPrior(Summand):
    """It ties all the components together, so its charts take them as one."""

    def __init__(self, model: Model) -> None:
        parameters, charts = model.parameters, {}
        if "logits" not in parameters:
            weights = parameters["weights"][None]
            charts["weights"] = chart_of(CONSTRAINTS["simplex"], weights / weights.sum())
        elif model.n_components > 1:  # The weights then follow from the logits.
            units = 1e-3 * model.family.units(parameters)["logits"]
            charts["logits"] = Chart(parameters["logits"][None, 1:], units)
        if "noise_weight" in parameters:
            noise = parameters["noise_weight"][None, :1]
            charts["noise_weight"] = chart_of(CONSTRAINTS["probability"], noise)
        fixes = model.family.fixes
        super().__init__(model, {name: each for name, each in charts.items() if name not in fixes})

    def encode(self, rows: Array) -> Features:
        block = self.model.family.encode(rows)
        if block.subjects is not None:
            raise MixpipeError("There are no standard errors for rows grouped into subjects.")
        return block

    def parameters(self, offsets: Array) -> Parameters:
        parameters = dict(self.model.parameters)
        for name, (values,) in self._moved(offsets).items():
            parameters[name] = parameters[name].copy()
            parameters[name][int(name == "logits") :] = values
        for term in self.model.family.terms:
            parameters = term.normalise(parameters)
        return parameters

    def logs(self, block: Features, offsets: Array) -> Array:
        """With one more line for noise."""
        parameters, family = self.parameters(offsets), self.model.family
        log_weights = np.log(parameters["weights"])
        if not family.terms:
            return log_weights[:, None].repeat(len(block.values), axis=1)
        scorer = family.scorer(parameters)
        assert isinstance(scorer, MixingScorer)
        return scorer.log_priors(block, log_weights[None])[0][0]


def summands_of(model: Model) -> list[Summand]:
    return [LogPrior(model), *(Density(model, part) for part in model.family.parts)]


class Coordinates:
    """Those of the log prior come first, and then each part's."""

    def __init__(self, model: Model, data: Data) -> None:
        self.model, self.summands = model, summands_of(model)
        self.sample = data.thin(max(1000, _SAMPLE_CELLS // len(data.columns)))
        prior, *densities = self.summands
        rows, weights = self.sample.rows, self.sample.row_weights()
        responsibilities = self.responsibilities(rows) * weights
        # Every component counts, or a covariate that rules one out would get endless steps.
        prior.calibrate(rows, np.broadcast_to(weights, responsibilities.shape), {"logits"})
        bases = {name: ties.separate(chart) for name, chart in prior.charts.items()}
        prior.tie(bases, len(responsibilities))
        for density in densities:
            assert isinstance(density, Density)
            pooled = {name for name, each in density.declared.items() if each.shared}
            density.calibrate(rows, responsibilities, pooled)
            updates = _Updates(density, data, rows, responsibilities[: model.n_components])
            density.tie(
                {name: _basis(name, updates) for name in density.charts}, model.n_components
            )
        ends = np.cumsum([0, *(len(each.bounded) for each in self.summands)])
        self.spans, self.size = [*map(slice, ends, ends[1:])], int(ends[-1])

    def responsibilities(self, rows: Array) -> Array:
        """K x B, with one more line for noise."""
        joint, *densities = (
            each.logs(each.encode(rows), np.zeros(each.size)) for each in self.summands
        )
        joint[: self.model.n_components] += sum(densities)
        joint = np.exp(joint - joint.max(axis=0))
        return joint / joint.sum(axis=0)


class _Updates:
    """A part's updates from the fit's statistics, after a little is added to them at random."""

    def __init__(self, density: Density, data: Data, rows: Array, responsibilities: Array) -> None:
        self.density, self.data, self.block = density, data, density.encode(rows)
        self.shares = responsibilities / responsibilities.sum(axis=1, keepdims=True).clip(1e-100)

    @cached_property
    def statistics(self) -> Array:
        family, parameters = self.density.model.family, self.density.model.parameters
        scorer, log_weights = family.penalised(parameters)[0], np.log(parameters["weights"])

        def sums(_: int, piece: Piece) -> Array:
            weights = np.empty(0) if piece.weights is None else np.array(piece.weights, float)
            return expect_block(family.encode(piece.rows), weights, scorer, log_weights)[0]

        total = scorer.finish(self.data.source.fold(sums, add))
        return dict(family.by_part(total))[self.density.part]

    def __call__(self, seed: int) -> Parameters:
        part, statistics = self.density.part, self.statistics
        draws = np.random.default_rng(seed).standard_exponential(self.shares.shape)
        added = part.family.statistics(self.block, self.shares * draws * statistics[:, :1])
        disturbed = part.family.combine(statistics, added, (1, _DISTURBANCE))
        return part.named(part.family.estimate(disturbed, part.own(self.density.model.parameters)))


def _basis(name: str, updates: _Updates) -> Array:
    density, part = updates.density, updates.density.part
    chart, declared = density.charts[name], density.declared[name]
    if declared.role == "loadings":
        return ties.unrotated(chart)
    basis = ties.shared(chart) if declared.shared is True else ties.separate(chart)
    counts = part.named(part.family.count_parameters(part.own(density.model.parameters)))
    if (count := counts.get(name, declared.count(chart.values.shape))) >= basis.shape[2]:
        return basis
    if not count:
        return basis[..., :0]
    return ties.as_updated(name, chart, count, lambda seed: updates(seed)[name])
