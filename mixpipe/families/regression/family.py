"""The plugin: each component is a generalised linear model of one formula."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.family import bound
from mixpipe.core.features import Features
from mixpipe.core.parameters import Constraint, Parameter
from mixpipe.core.part import Part
from mixpipe.core.registry import register
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Parameters
from mixpipe.families.regression.design import Design, factors_in
from mixpipe.families.regression.elemental import peeled
from mixpipe.families.regression.formula import Formula, columns_in, parse
from mixpipe.families.regression.irls import Logistic, LogLinear, Overdispersed
from mixpipe.families.regression.least_squares import LeastSquares
from mixpipe.families.regression.response import Response
from mixpipe.families.regression.survey import geometry, levels_seen

_RESPONSES: dict[str, type[Response]] = {
    "gaussian": LeastSquares,
    "binomial": Logistic,
    "poisson": LogLinear,
    "negative_binomial": Overdispersed,
}
_CERTAIN = 12.0  # A linear predictor so far out is a probability, or a mean, of a few in a million.


@dataclass
class _Coefficients(Constraint):
    n_needed: int

    def rows_needed(self, n_columns: int) -> int:
        return self.n_needed


@register("family", "regression")
@dataclass
class Regression(ConditionalFamily):
    """A response that depends on predictors, in another way in each component."""

    formula: str
    """As in R: y ~ x + C(g), cbind(yes, no) ~ x, or n ~ x + offset(log(t))."""
    response: Literal["gaussian", "binomial", "poisson", "negative_binomial"] = "gaussian"

    @cached_property
    def _formula(self) -> Formula:
        if self.response not in _RESPONSES:
            raise unknown("family.response", self.response, _RESPONSES)
        formula = parse(self.formula)
        if len(formula.responses) > 1 and self.response != "binomial":
            raise MixpipeError("cbind(successes, failures) needs family.response=binomial.")
        return formula

    @cached_property
    def design(self) -> Design:
        factors = enumerate(factors_in(self._formula, self.levels))
        seen = {name: self.facts[f"levels_{index}"] for index, name in factors}
        return Design(self._formula, self.columns, self.levels, seen)

    @cached_property
    def _model(self) -> Response:
        return _RESPONSES[self.response](self.facts)

    @property
    def _is_yes_or_no(self) -> bool:
        return self.response == "binomial" and len(self._formula.responses) == 1

    @property
    def named_columns(self) -> tuple[str, ...]:
        return columns_in([*self._formula.responses, *self._formula.variables])

    @property
    def predictors(self) -> tuple[str, ...]:
        return columns_in(self._formula.variables)

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(self.design.seen)

    @property
    def response_name(self) -> str:
        first, *failures = (each.label for each in self._formula.responses)
        if first in self.levels:
            return f"{first}[{self.levels[first][1]}]"
        return f"{first} / ({first} + {failures[0]})" if failures else first

    @property
    def terms(self) -> list[str]:
        return self.design.names

    @property
    def parameters(self) -> dict[str, Parameter]:
        if "root" not in getattr(self, "facts", ()):
            raise MixpipeError("A regression takes its terms from a fit: pass a model's family_.")
        size, extras = self._model.n_terms, self._model.extras
        return {"coefficients": Parameter(_Coefficients(size + len(extras)), (size,)), **extras}

    # Meeting the data.

    @property
    def support(self) -> str:  # type: ignore[override]
        own = "0 or 1" if self._is_yes_or_no else _RESPONSES[self.response].support
        trials = " (for several trials, write cbind(successes, failures))" * self._is_yes_or_no
        return f"{own} as a {self.response} response{trials}, and cells that keep its terms finite"

    def supports(self, rows: Array) -> Array:
        formula, supported = self._formula, super().supports(rows)
        cells = Design(formula, self.columns, self.levels, {}).cells(rows)
        for variable in (*formula.responses, *formula.variables):
            values = variable.values(cells)
            valid = np.abs(values) < 1e150 ** (1 / variable.degree)
            if variable in formula.responses:
                valid &= _RESPONSES[self.response].supports(values)
                valid &= (values <= 1) | (not self._is_yes_or_no)
            for name in variable.columns:
                valid |= np.isnan(cells[name])
            supported[:, [*map(self.columns.index, variable.columns)]] &= valid[:, None]
        return supported

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        return {"": bound(self, data.columns, self.survey(data), data.levels)}

    def survey(self, data: Data) -> Parameters:
        for name in self.named_columns:
            if name not in data.columns:
                raise unknown("column in the formula:", name, data.columns)
        data = data.select([*map(data.columns.index, self.named_columns)])
        self._require_numbers(data)
        facts = levels_seen(data, factors_in(self._formula, data.levels))
        family = bound(self, data.columns, facts, data.levels)
        part = Part("regression", family, np.arange(len(data.columns)))
        data.source.fold(lambda at, piece: part.check(piece.rows, at), lambda *_: None)
        return facts | geometry(data, family.design, _RESPONSES[self.response])

    def _require_numbers(self, data: Data) -> None:
        formula = self._formula
        for variable in (*formula.responses, *formula.variables):
            for name in data.levels.keys() & variable.columns:
                if variable in formula.responses:
                    if self._is_yes_or_no and variable.is_column and len(data.levels[name]) == 2:
                        continue
                    raise MixpipeError(
                        f"The response {name!r} holds text, which must have two levels, with "
                        "family.response=binomial."
                    )
                if not variable.is_column or variable.degree > 1 or variable in formula.offsets:
                    raise MixpipeError(f"Column {name!r} holds text, so it takes no arithmetic.")

    # The pass and the update.

    def encode(self, rows: Array) -> Features:
        return self._model.encode(self.design.cases(rows))

    def scorer(self, parameters: Parameters) -> Scorer:
        return self._model.scorer(parameters)

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        return self._model.statistics(block, responsibilities)

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        return self._model.estimate(statistics, self.held)

    # The search.

    def coordinates(self, sample: Data) -> Array:
        """Mostly the residuals from one curve, so that k-means finds curves that run alongside."""
        points = self._model.standardised(self.design.cases(sample.dense()))
        points[:, :-1] /= 2 * np.sqrt(self._model.n_terms)
        return points

    def partition(
        self, block: Features, weights: Array, n_components: int, rng: np.random.Generator
    ) -> Array:
        return peeled(block.values[:, : self._model.n_terms + 1], weights, n_components, rng)

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        if "variances" in self.held:  # Then no likelihood is infinite.
            return np.zeros(len(statistics), bool)
        return self._model.collapsed(parameters, statistics[:, 0])

    # What a fit says.

    def observed_response(self, rows: Array) -> Array:
        response, trials = self.design.responses(self.design.cells(rows))
        return response / np.where(trials > 0, trials, np.nan)

    def expected_response(self, parameters: Parameters, rows: Array) -> Array:
        design, offset = self.design.predictors(self.design.cells(rows))
        return self._model.mean(parameters["coefficients"] @ design.T + offset)

    def typical_response(self, parameters: Parameters) -> tuple[Array, Array]:
        linear = parameters["coefficients"] @ self.facts["averages"] + self.facts["average_offset"]
        means = self._model.mean(linear)
        return means, self._model.variance(means, parameters)

    def describe_columns(self) -> list[str]:
        responses = columns_in(self._formula.responses)
        terms = columns_in(each for term in self._formula.terms for each in term)
        roles = dict.fromkeys(terms, "a predictor")
        roles |= dict.fromkeys(responses, f"the {self.response.replace('_', ' ')} response")
        return [roles.get(name, "an offset") for name in self.columns]

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        if self.response == "gaussian":
            return []
        notes, cases = [], self.design.cases(data.sample().dense())
        linear = (parameters["coefficients"] @ cases.design.T + cases.offset)[:, cases.trials > 0]
        extreme = np.abs(linear) if self.response == "binomial" else -linear
        if len(certain := np.flatnonzero((extreme > _CERTAIN).any(axis=1))):
            notes.append(
                f"Component {', '.join(map(str, certain))} is all but certain of the response in "
                "some rows, so its coefficients may have no finite estimate."
            )
        if self._is_yes_or_no and len(linear) > 1:
            notes.append(
                "With one yes or no for each row, only the shape of the logistic curve tells the "
                "components apart, so they are poorly identified."
            )
        return notes
