"""The family interface: what one component is. A family knows no algorithm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import sqrt
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from mixpipe.core.data import Data, Levels
from mixpipe.core.errors import MixpipeError, RowError, listed, unknown
from mixpipe.core.features import Features
from mixpipe.core.options import Configurable, as_array
from mixpipe.core.scans import distinct_values
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Numbers, Parameters, Scales

_SOFTMAX_COST = 20  # In multiplications, per row and component.


class CannotDraw(MixpipeError):
    pass


class Prior(ABC):
    """A conjugate prior. Posteriors are dicts of arrays, with the components on the first axis."""

    @abstractmethod
    def update(self, statistics: Array) -> Parameters:
        """The posterior after rows with these statistics."""

    @abstractmethod
    def expect(self, posterior: Parameters) -> tuple[Scorer, float]:
        """A scorer of E[ln p(x | component)], and KL(posterior || prior) over all components."""

    @abstractmethod
    def point(self, posterior: Parameters) -> Parameters:
        """The family's parameters at the posterior's centre."""


@dataclass
class Family(Configurable, ABC):
    """Statistics are a K x F array: column 0 counts rows, and the rest is the family's own.

    Most families need less than this: see `ExponentialFamily`.
    """

    fixed: dict[str, Numbers] | None = field(default=None, kw_only=True)
    """Parameters to hold at given values, by name; `weights` may be among them."""

    support: ClassVar[str] = "finite numbers"
    takes_missing: ClassVar[bool] = False
    takes_text: ClassVar[bool] = False

    if TYPE_CHECKING:  # Set by `bind`, and not options.
        columns: tuple[str, ...] = field(init=False)
        facts: Parameters = field(init=False)
        levels: Levels = field(init=False)
        held: Parameters = field(init=False)

    def bind(self, data: Data) -> "Family":
        """A copy that has learned the data's columns and scale, ready to fit or score."""
        if data.levels and not self.takes_text:
            raise MixpipeError(
                f"Column {listed(data.levels)} holds text, which the {type(self).__name__} family "
                "cannot fit. Leave it out, or use family=auto."
            )
        doubtful = np.flatnonzero(np.isnan(data.few(20)).all(axis=0)).tolist()
        found = zip(doubtful, distinct_values(data.source, doubtful), strict=True)
        if empty := [data.columns[place] for place, values in found if not len(values)]:
            raise MixpipeError(f"Column {listed(empty)} has no values. Leave it out.")
        return self.rebind(data.columns, self.survey(data), data.levels)

    def rebind(self, columns: tuple[str, ...], facts: Parameters, levels: Levels) -> Self:
        bound = self.__class__(**self.get_params())
        bound.columns, bound.facts, bound.levels, bound.held = columns, facts, levels, {}
        return bound

    @property
    def fixes(self) -> dict[str, Numbers]:
        """All that the options fix."""
        return self.fixed or {}

    def hold(self, like: Parameters) -> None:
        """Check `fixed` against parameters of the right shapes, and keep it as `self.held`."""
        held = self.given(self.fixes, like, "family.fixed")
        self.held = {  # A value that all components share then serves any number of them.
            name: values[:1] if name != "weights" and (values == values[0]).all() else values
            for name, values in held.items()
        }

    def holding(self, parameters: Parameters) -> Parameters:
        """The parameters, with the fixed ones at their values."""
        for name, values in self.held.items():
            parameters = parameters | {name: np.broadcast_to(values, parameters[name].shape).copy()}
        return parameters

    @property
    def pinned(self) -> bool:
        """Whether something is fixed about particular components, which then cannot be moved."""
        return "weights" in self.held or any(len(values) > 1 for values in self.held.values())

    def occupied(self, counts: Array, one_row: float) -> Array:
        """The components that hold a row, to the nearest row, or that the user has pinned."""
        return np.flatnonzero(self.pinned | (counts >= one_row / 2))

    def variants(self, bayesian: bool) -> dict[str, "Family"]:
        """The bound families to choose among, by a label for each."""
        return {"": self}

    def survey(self, data: Data) -> Parameters:
        """What to remember of the data. It becomes `self.facts`, and is saved with the model."""
        return {}

    def supports(self, rows: Array) -> Array:
        """Which cells the family can model; `support` says the same in words."""
        return np.isfinite(rows)

    def check_rows(self, rows: Array, first_row: int = 0) -> None:
        supported = self.supports(rows)
        if self.takes_missing and not supported.all():
            supported |= np.isnan(rows)
        if not supported.all():
            row, column = np.argwhere(~supported)[0]
            value = f"{rows[row, column]:g}".replace("nan", "NaN")
            raise RowError(
                "Row ",
                first_row + row,
                f", column {self.columns[column]!r} holds {value}, "
                f"but the {type(self).__name__} family takes only {self.support}.",
            )

    def encode(self, rows: Array) -> Features:
        """A block of rows of any dtype, as the scorer wants it."""
        return Features.dense(rows)

    @property
    def verbatim(self) -> bool:
        """Whether a block is just the values, and each column's extremes vouch for its other cells.

        Rows that are on a device can then stay there.
        """
        return False

    @property
    def width(self) -> int:
        """Roughly how many multiplications score one row under one component."""
        return len(self.columns)

    def work(self, n_rows: int, n_components: int) -> int:
        """Roughly how many multiplications a pass takes."""
        return n_rows * n_components * (self.width + _SOFTMAX_COST)

    @abstractmethod
    def scorer(self, parameters: Parameters) -> Scorer: ...

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        """A block's statistics before there are any parameters."""
        return block.sums(responsibilities)

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        """The statistics of two sets of rows together, each counted `scales` times."""
        return scales[0] * first + scales[1] * second

    def scaled(self, statistics: Array, factor: float) -> Array:
        return self.combine(statistics, statistics, (factor, 0))

    @abstractmethod
    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        """The parameters of greatest likelihood. An iterative solver may start from `previous`."""

    @abstractmethod
    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        """One row from each of the components in `labels`."""

    def means(self, parameters: Parameters) -> Array:
        """The K x D expected cells, which is all that `impute` needs of independent columns."""
        raise MixpipeError(f"The {type(self).__name__} family cannot impute: it has no `means`.")

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        """The rows, with each missing cell at its expectation under B x K responsibilities."""
        return np.where(np.isnan(rows), responsibilities @ self.means(parameters), rows)

    def count_parameters(self, parameters: Parameters) -> dict[str, int]:
        """How many free numbers each parameter holds."""
        return {name: values.size for name, values in parameters.items() if name != "weights"}

    def conform(self, key: str, name: str, value: Numbers, shape: tuple[int, ...]) -> Array:
        """A value that the user gave for a parameter, checked and brought to its shape."""
        given = as_array(key, value)
        one_each = given.shape == shape[:1] and all(size == 1 for size in shape[1:])
        return as_array(key, given.reshape(shape) if one_each else given, shape)

    def given(self, values: dict[str, Numbers], like: Parameters, prefix: str) -> Parameters:
        """Start or fixed values from the user, shaped like the parameters `like`."""
        result = {}
        for name, value in values.items():
            if name not in like:
                raise unknown(f"parameter in {prefix}:", name, like)
            conform = _conform_weights if name == "weights" else self.conform
            result[name] = conform(f"{prefix}.{name}", name, value, like[name].shape)
        return result

    def uniform(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """The textbook's start: `parameters`, all fitted to the whole data, set apart at random."""
        raise MixpipeError(f"The {type(self).__name__} family has no init=uniform.")

    def coordinates(self, sample: Data) -> Array:
        """The rows as points whose distances suit k-means."""
        return sample.standardised()

    def units(self, variables: Parameters) -> dict[str, Array | float]:
        """What counts as a large change in each of an algorithm's variables."""
        return {
            name: sqrt(np.vdot(values, values) / values.size) or 1.0
            for name, values in variables.items()
        }

    @property
    def rows_needed(self) -> int:
        """The fewest rows that give one component an estimate."""
        return 1

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        """Which components owe their likelihood to a singularity. Such fits never win."""
        return np.zeros(len(statistics), bool)

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        """What the user should know about how this data suited the family."""
        return []

    def prior(self, sample: Data) -> Prior:
        """The conjugate prior, where there is one. Its defaults follow the sample's scale."""
        raise NotImplementedError

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        """Parameters from a posterior that the prior made."""
        raise CannotDraw(f"The {type(self).__name__} family cannot be sampled: it has no `draw`.")

    @property
    def coupled(self) -> bool:
        """Whether the components share a parameter."""
        return False

    def derived(self, parameters: Parameters) -> Parameters:
        """More quantities to give intervals for. Any axes may come before the components'."""
        return {}

    @classmethod
    def is_conjugate(cls) -> bool:
        return cls.prior is not Family.prior


def _conform_weights(key: str, name: str, value: Numbers, shape: tuple[int, ...]) -> Array:
    weights = as_array(key, value, shape)
    if weights.min() <= 0 or abs(weights.sum() - 1) > 1e-6:
        raise MixpipeError(f"{key} must be positive and sum to 1.")
    return weights
