"""Covariates predict the component by a multinomial logit (Dayton and Macready 1988)."""

from dataclasses import dataclass
from functools import cached_property
from operator import iadd
from typing import Self

import numpy as np

from mixpipe import kernels
from mixpipe.core import scans
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, RowError, listed
from mixpipe.core.features import Features
from mixpipe.core.mixing import Term
from mixpipe.core.parameters import Constraint, Parameter, Shape
from mixpipe.core.scorer import Collector
from mixpipe.core.source import Changed, Piece
from mixpipe.core.types import Array, Parameters

MAX_PREDICTORS = 200


class _Contrasts(Constraint):
    def count(self, shape: Shape) -> int:
        """Component 0's are zero, and the weights stand for the intercepts."""
        return (shape[0] - 1) * (shape[1] - 1)


@dataclass(frozen=True, eq=False)
class Logit(Term):
    """`logits` is K x (1 + C): an intercept and a slope for each predictor, against component 0.

    The weights are then the average prior, which a row that lacks a covariate keeps.
    """

    names: Array
    """Of the C predictors: a numeric covariate, or `column[level]` for each level but the first."""
    indices: Array
    """The column that each is made from."""
    codes: Array
    """The level that each flags, or NaN."""
    centre: Array
    scale: Array
    reach: Array
    """How many scales each goes from its centre."""

    name = "logit"

    @classmethod
    def of(cls, data: Data, covariates: list[int]) -> Self:
        predictors: list[tuple[str, int, float]] = []
        for index in covariates:
            name = data.columns[index]
            levels = list(enumerate(data.levels.get(name, ())))[1:]
            own = [(f"{name}[{level}]", index, float(code)) for code, level in levels]
            predictors += own or [(name, index, np.nan)]
        if len(predictors) > MAX_PREDICTORS:
            raise MixpipeError(
                f"The covariates and their levels make {len(predictors):,} predictors; "
                f"the limit is {MAX_PREDICTORS}."
            )
        names, indices, codes = map(np.array, zip(*predictors, strict=True))
        ones = np.ones(len(names))
        raw = cls(names, indices, codes, 0 * ones, ones, ones)
        data.source.fold(lambda first_row, piece: raw.check(piece.rows, first_row), lambda *_: None)
        predictors_of = Changed(
            data.source, lambda _, piece: piece._replace(rows=raw.design(piece.rows))
        )
        low, high = scans.extremes(predictors_of, np.arange(len(names)))
        if (constant := ~(high > low)).any():
            raise MixpipeError(f"Covariate {listed(names[constant])} does not vary. Leave it out.")
        centre, covariance = scans.moments(predictors_of, (low + high) / 2)
        scale = np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        if values[0] < 1e-10:
            dependent = listed(names[np.abs(vectors[:, 0]) > 1e-3])
            raise MixpipeError(f"Covariates {dependent} are collinear. Leave one out.")
        reach = np.maximum(high - centre, centre - low) / scale
        return cls(names, indices, codes, centre, scale, reach)

    @cached_property
    def columns(self) -> Array:
        return np.unique(self.indices)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"logits": Parameter(_Contrasts(), (1 + len(self.names),))}

    @property
    def first_targets(self) -> Array:
        return np.zeros(1 + len(self.names))

    @property
    def n_sums(self) -> int:
        return len(self.names) + (1 + len(self.names)) ** 2

    def check(self, rows: Array, first_row: int) -> None:
        cells = rows[:, self.indices]
        for row, column in np.argwhere(np.abs(cells) >= np.float64(1e150))[:1]:
            fault = f", covariate {str(self.names[column])!r} holds {cells[row, column]:g}."
            raise RowError("Row ", first_row + row, fault)

    def design(self, rows: Array) -> Array:
        """B x C standardised predictors. A level that was never seen is a missing cell."""
        cells, flags = rows[:, self.indices].astype(float), self.codes == self.codes
        cells[:, flags] = np.where(
            cells[:, flags] >= 0, cells[:, flags] == self.codes[flags], np.nan
        )
        return (cells - self.centre) / self.scale

    def _with_intercept(self, rows: Array) -> Array:
        """All zero for a row that lacks a covariate."""
        design = np.column_stack([np.ones(rows.shape[0]), self.design(rows)])
        design[np.isnan(design).any(axis=1)] = 0
        return design

    def attach(self, block: Features, rows: Array) -> Features:
        return block._replace(covariates=self._with_intercept(rows))

    def _standardised(self, logits: Array) -> Array:
        slopes = logits[:, 1:]
        return np.column_stack([logits[:, 0] + slopes @ self.centre, slopes * self.scale])

    def adjust(
        self, parameters: Parameters, n_components: int, block: Features, log_priors: Array
    ) -> tuple[Array, Collector]:
        design = block.covariates
        assert design is not None
        scores = self._standardised(parameters["logits"]) @ design.T
        priors = scores.copy()
        scores -= kernels.softmax(priors, np.empty(0))
        weights = parameters["weights"]  # The pass adds their logs. With noise they sum to less.
        scores -= np.log(weights / weights.sum())[:, None]
        log_priors += scores * design[:, 0]

        def collect(responsibilities: Array) -> Array:
            own = responsibilities[0, :n_components]
            expected = priors * own.sum(axis=0)
            squares = [((design.T * each) @ design).ravel() for each in expected]
            return np.hstack([own @ design[:, 1:], squares])

        return log_priors, collect

    def targets(self, parameters: Parameters, counts: Array, sums: Array) -> Array:
        """One step that cannot lower the likelihood, taken by each component for itself.

        Since ln s <= s - 1, the logit is bounded below by K Poisson regressions (Baker 1994). Each
        takes Newton's step, shortened as Bennett's (1962) inequality requires.
        """
        size = len(self.names)
        squares = sums[:, size:].reshape(-1, 1 + size, 1 + size)
        expected = np.maximum(squares[:, 0, 0], 1e-300)
        squares = squares / expected[:, None, None]
        means = squares[:, 0, 1:]
        covariances = squares[:, 1:, 1:] - means[:, :, None] * means[:, None] + 1e-10 * np.eye(size)
        gradients = (sums[:, :size] / np.maximum(counts, 1e-300)[:, None] - means) * (counts > 0)[
            :, None
        ]
        steps = np.linalg.solve(covariances, gradients[:, :, None])[:, :, 0]
        farthest = np.maximum((np.abs(steps) * (self.reach + np.abs(means))).sum(axis=1), 1e-100)
        length = np.log1p(farthest) / farthest
        # The bound on ln E[exp(step . (z - mean))], which the intercept must give back.
        growth = np.log1p(np.vecdot(steps, gradients) * (1 - length) / farthest)
        steps *= length[:, None]
        shifts = -np.log(expected / expected.sum()) - np.vecdot(steps, means) - growth
        return self._standardised(parameters["logits"]) + np.column_stack([shifts, steps])

    def estimate(self, counts: Array, targets: Array) -> Parameters:
        slopes = targets[:, 1:] / self.scale
        intercepts = targets[:, 0] + np.log(counts / counts.sum()) - slopes @ self.centre
        return {"logits": np.column_stack([intercepts, slopes])}

    def normalise(self, parameters: Parameters) -> Parameters:
        return parameters | {"logits": parameters["logits"] - parameters["logits"][0]}

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        """Under separation the likelihood is flat along a logit (Albert and Anderson 1984)."""
        logits = self._standardised(parameters["logits"])
        if len(logits) == 1:
            return []

        def information(_: int, piece: Piece) -> Array:
            design = self._with_intercept(piece.rows)
            kernels.softmax(priors := logits @ design.T, np.empty(0))
            variances = priors * (1 - priors) * (1 if piece.weights is None else piece.weights)
            return np.array([(design.T * each) @ design for each in variances])

        least = np.linalg.eigvalsh(data.source.fold(information, iadd))[:, 0] / data.one_row
        if not (separated := np.flatnonzero(least < 0.01)).size:  # A standard error above 10.
            return []
        return [
            f"The covariates rule component {', '.join(map(str, separated))} in or out for certain "
            "in some rows, so the logits have no finite estimate and their size means nothing."
        ]

    def units(self) -> Parameters:
        return {"logits": np.r_[1 + np.abs(self.centre / self.scale).sum(), 1 / self.scale]}
