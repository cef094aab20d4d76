"""Ordered levels, by the adjacent-category logit (Agresti 2010; Vermunt and Magidson 2016).

The level of rank l has probability proportional to exp(intercept[d, l] + l * location[k, d]). That
is a categorical with a constraint, as a tied covariance is, so only the update differs.
"""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.parameters import Parameter, Simplex
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Parameters
from mixpipe.families.categorical import Levelled

_MOST_STEPS, _MOST_HALVINGS = 50, 30


@register("family", "ordinal")
@dataclass
class Ordinal(Levelled):
    """Ordered levels, such as Likert items, which each component shifts up or down."""

    least_probability = 1e-300

    @property
    def parameters(self) -> dict[str, Parameter]:
        simplex, axes = Simplex(self._real), ("columns", "levels")
        return {"probabilities": Parameter(simplex, axes, role="probability", shared="partly")}

    def count_parameters(self, parameters: Parameters) -> dict[str, int]:
        sizes, n_components = self.facts["sizes"], len(parameters["probabilities"])
        return {"probabilities": int((sizes - 1 + (n_components - 1) * (sizes > 1)).sum())}

    def logits(self, probabilities: Array) -> tuple[Array, Array]:
        """The D x L intercepts, 0 for the first level, and the K x D locations, which sum to 0."""
        logs = np.log(np.maximum(probabilities, self.least_probability))
        logs, last = (logs - logs[..., :1]) * self._real, self.facts["sizes"] - 1
        slopes = logs[:, np.arange(len(last)), last] / np.maximum(last, 1)
        return logs.mean(axis=0), slopes - slopes.mean(axis=0)

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        """Iteratively reweighted least squares, on each column's K x L table."""
        table = np.zeros((len(statistics), *self._real.shape))
        table[:, self._real] = statistics[:, 1:]
        # A trace of the pooled answers keeps the location finite where all are at one end.
        pooled = table.sum(axis=0) + 1e-100
        pooled = pooled / pooled.sum(axis=1, keepdims=True) + 1e-3
        table += (1e-10 * statistics[:, :1, None] + 1e-100) * pooled * self._real
        totals = table.sum(axis=2, keepdims=True)

        def normalised(logits: Array) -> Array:
            logits = np.where(self._real, logits, -1e300)
            logits -= logits.max(axis=2, keepdims=True)
            return logits - np.log(np.exp(logits).sum(axis=2, keepdims=True))

        logs = normalised(_regress(table, table * np.log(table + 1e-300), 0))
        for _ in range(_MOST_STEPS):
            fitted = totals * np.exp(logs)
            step = _regress(fitted, table - fitted, 0.25)
            gains, grain = np.einsum("kdl,kdl->d", table - fitted, step), 1e-13 * totals.sum()
            for _ in range(_MOST_HALVINGS):
                trial = normalised(logs + step)
                if not (worse := np.einsum("kdl,kdl->d", table, trial - logs) < -grain).any():
                    break
                step[:, worse] /= 2
            logs = trial
            if gains.max() < 1e3 * grain:
                break
        return {"probabilities": np.exp(logs)}

    def coordinates(self, sample: Data) -> Array:
        each = zip(np.split(self.facts["values"], self._firsts[1:]), sample.dense().T, strict=True)
        ranks = [np.interp(cells, values, range(len(values))) for values, cells in each]
        return Data(np.column_stack(ranks), weights=sample.weights).standardised()


def _regress(weights: Array, residuals: Array, damping: float) -> Array:
    """The weighted least-squares fit of the model's logits, up to a constant for each component.

    Both arrays are K x D x L, and the residuals are already weighted. Each component's constant and
    location are eliminated, which leaves L equations. `damping` keeps a step from overshooting
    where a level is far less likely than it should be.
    """
    ranks, totals = np.arange(weights.shape[2]), weights.sum(axis=2, keepdims=True)
    offsets = ranks - (weights @ ranks)[..., None] / totals
    residuals = residuals - weights * (residuals.sum(axis=2, keepdims=True) / totals)
    moments = weights * offsets
    slopes = (residuals * offsets).sum(axis=2, keepdims=True)
    spreads = (moments * offsets).sum(axis=2, keepdims=True) + damping * np.abs(slopes) + 1e-300
    roots = np.concatenate([weights / np.sqrt(totals), moments / np.sqrt(spreads)])
    matrices, margins = -roots.transpose(1, 2, 0) @ roots.transpose(1, 0, 2), weights.sum(axis=0)
    targets = (residuals - moments * (slopes / spreads)).sum(axis=0)
    # The ridge settles the two directions that the constants and the locations can stand in for.
    matrices[:, ranks, ranks] += margins * (1 + 1e-11) + (margins == 0) + damping * np.abs(targets)
    intercepts = np.linalg.solve(matrices, targets[..., None])[..., 0]
    locations = (slopes - (moments * intercepts).sum(axis=2, keepdims=True)) / spreads
    return intercepts + locations * offsets
