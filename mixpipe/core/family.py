"""The family interface: what one component is. A family knows no algorithm."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from mixpipe.core.data import Data, Levels
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.features import Features
from mixpipe.core.options import options_of
from mixpipe.core.parameters import Parameter
from mixpipe.core.scans import distinct_values
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Numbers, Parameters, Scales

AnyFamily = TypeVar("AnyFamily")
OwnFamily = TypeVar("OwnFamily", bound="Family")


class CannotDraw(MixpipeError):
    pass


class Prior(ABC):
    """A conjugate prior. Posteriors are dicts of arrays, with the components on the first axis."""

    @abstractmethod
    def update(self, statistics: Array) -> Parameters:
        """The posterior after rows with these statistics."""

    @abstractmethod
    def expect(self, posterior: Parameters) -> tuple[Any, float]:
        """A scorer of E[ln p(x | component)], and KL(posterior || prior) over all components."""

    @abstractmethod
    def point(self, posterior: Parameters) -> Parameters:
        """The parameters at the posterior's centre."""

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        """Parameters from the posterior, for Gibbs sampling and for intervals."""
        raise CannotDraw(f"The prior {type(self).__name__} has no `draw` to sample with.")


@dataclass
class Family(ABC):
    """Statistics are a K x F array: column 0 counts rows, and the rest is the family's own.

    Most families are shorter as an `ExponentialFamily` or a `GeneralFamily`.
    """

    fixed: dict[str, Numbers] | None = field(default=None, kw_only=True)
    """Parameters to hold at given values, by name; `weights` may be among them."""

    support: ClassVar[str] = "finite numbers below 1e150"
    takes_missing: ClassVar[bool] = False

    if TYPE_CHECKING:  # Set by `bound`, and not options.
        columns: tuple[str, ...] = field(init=False)
        facts: Parameters = field(init=False)
        levels: Levels = field(init=False)
        held: Parameters = field(init=False)

    @property
    def parameters(self) -> dict[str, Parameter]:
        """What each parameter is, by name. A plain dict in the class body will do."""
        return {}

    def count_parameters(self, parameters: Parameters) -> dict[str, int]:
        """How many free numbers each holds, where that does not follow from its declaration."""
        return {}

    def supports(self, rows: Array) -> Array:
        """Which cells, or whole rows, it can model; `support` says the same in words."""
        return np.abs(rows) < np.float64(1e150)  # Their squares must be finite too.

    def survey(self, data: Data) -> Parameters:
        """What to remember of the data. It becomes `self.facts`, and is saved with the model."""
        return {}

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        """The families to choose among, each bound to the data, by a label for each."""
        return {"": bound_to(self, data)}

    def encode(self, rows: Array) -> Features:
        """A block of rows of any dtype, as the scorer wants it."""
        return Features.dense(rows)

    @abstractmethod
    def scorer(self, parameters: Parameters) -> Scorer: ...

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        """A block's statistics before there are any parameters; by default, at neutral ones."""
        if not self.parameters:
            _require_plain_sums(self, block)
            return block.sums(responsibilities)
        scorer = self.scorer(neutral(self, len(responsibilities)))
        return scorer.finish(scorer.score(block)[1](responsibilities))

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        """The statistics of two sets of rows together, each counted `scales` times."""
        return scales[0] * first + scales[1] * second

    @abstractmethod
    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        """The parameters of greatest likelihood. An iterative solver may start from `previous`."""

    @abstractmethod
    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        """One row from each of the components in `labels`."""

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        """The rows, with each missing cell at its expectation under B x K responsibilities."""
        for name, parameter in self.parameters.items():
            if parameter.role in ("mean", "probability"):
                return np.where(np.isnan(rows), responsibilities @ parameters[name], rows)
        raise MixpipeError(
            f"The {type(self).__name__} family cannot impute: "
            "it has no `means`, and no parameter with that role."
        )

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple["Family", Parameters]:
        """The components over the `kept` columns, given the cells that one row does not miss.

        The default suits columns that are independent within a component.
        """
        size, narrowed = len(self.columns), {}
        for name, values in parameters.items():
            declared = self.parameters.get(name) or Parameter.like(values, size)
            for axis in np.flatnonzero(np.array(declared.axes, object) == "columns"):
                values = values.take(kept, axis=1 + axis)
            narrowed[name] = values
        facts = {
            name: values[kept] if np.shape(values)[:1] == (size,) else values
            for name, values in self.facts.items()
        }
        columns = tuple(self.columns[index] for index in kept)
        return bound(self, columns, facts, self.levels, fixed=None), narrowed

    def coordinates(self, sample: Data) -> Array:
        """The rows as points whose distances suit k-means."""
        rows = sample.dense()
        if ((rows == 0) | (rows == 1) | (rows != rows)).all():
            return sample.filled()  # Standardising would let the rarest columns decide.
        return sample.standardised()

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        """Which components owe their likelihood to a singularity. Such fits never win.

        By default those whose draws differ, unlike a point mass's, but by next to nothing beside
        both their own size and the other components' spread.
        """
        size = len(statistics)
        if any(each.role == "probability" for each in self.parameters.values()):
            return np.zeros(size, bool)  # No probability is infinite.
        labels, rng = np.repeat(np.arange(size), 8), np.random.default_rng(0)
        draws = np.reshape(self.sample(parameters, labels, rng), (size, 8, -1)).astype(float)
        spreads = np.ptp(draws, axis=1)
        scales = np.minimum(np.abs(draws).max(axis=1), spreads.max(axis=0))
        return ((spreads > 0) & (spreads < 1e-3 * scales)).any(axis=1)

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        """What the user should know about how this data suited the family."""
        return []

    def prior(self, sample: Data) -> Prior:
        """The conjugate prior, where there is one. Its defaults follow the sample's scale."""
        raise NotImplementedError


def _require_plain_sums(family: Family, block: Features) -> None:
    """With no parameters to make a scorer from, a start has only the block's own sums."""
    ones = np.ones((1, len(block.values)))
    sums = block.sums(ones)
    with np.errstate(all="ignore"), suppress(ValueError, IndexError):  # Other shapes were expected.
        scorer = family.scorer(family.estimate(sums, None))
        if np.allclose(scorer.finish(scorer.score(block)[1](ones)), sums, equal_nan=True):
            return
    raise MixpipeError(
        f"The {type(family).__name__} family's scorer collects sums of its own, so a fit cannot "
        "start until the family declares its `parameters` or writes `statistics`."
    )


def bound(
    family: AnyFamily, columns: tuple[str, ...], facts: Any, levels: Levels, **options: Any
) -> AnyFamily:
    """A copy that knows its columns, and so can fit and score; perhaps with other options."""
    copy: Any = type(family)(**options_of(family) | options)
    columns = getattr(copy, "named_columns", columns)  # As a formula does.
    copy.columns, copy.facts, copy.held = columns, facts, {}
    copy.levels = {name: levels[name] for name in columns if name in levels}
    return copy


def bound_to(family: OwnFamily, data: Data) -> OwnFamily:
    doubtful = np.flatnonzero(np.isnan(data.few(20)).all(axis=0)).tolist()
    found = zip(doubtful, distinct_values(data.source, doubtful), strict=True)
    if empty := [data.columns[index] for index, values in found if not len(values)]:
        raise MixpipeError(f"Column {listed(empty)} has no values. Leave it out.")
    family = bound(family, data.columns, family.survey(data), data.levels)
    if data.levels and not has_levels(family):
        raise MixpipeError(
            f"Column {listed(data.levels)} holds text, which the {type(family).__name__} family "
            "cannot fit. Leave it out, or use family=auto."
        )
    return family


def has_levels(family: Family) -> bool:
    return any("levels" in parameter.axes for parameter in family.parameters.values())


def categories_of(family: Family) -> dict[str, list[Any]]:
    """What lies along the axis of levels, for each column. By default, the words of its text."""
    own = getattr(family, "categories", None) or family.levels
    return {name: list(levels) for name, levels in own.items()} if has_levels(family) else {}


def neutral(family: Family, n_components: int) -> Parameters:
    """Valid parameters, from the declarations alone."""
    n_levels = max(map(len, categories_of(family).values()), default=0)
    return {
        name: each.constraint.neutral(
            each.shape(n_components, columns=len(family.columns), levels=n_levels)
        )
        for name, each in family.parameters.items()
    }


def is_conjugate(family: type) -> bool:
    """A product is, if its parts prove to be."""
    return getattr(family, "prior", None) is not Family.prior
