"""What each component is like in each column, and the columns that tell the components apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.errors import unknown
from mixpipe.core.parameters import Parameter, variances_of
from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.marginals import draws, level_probabilities, moments
from mixpipe.inference.moments import is_latent


@dataclass(frozen=True, eq=False)
class Profile:
    """One column. "Overall" is over the components, and so leaves out any noise."""

    part: Part
    position: int
    """Among the part's own columns."""
    weights: Array
    centres: Array
    """K x L: the probability of each level, or K x 1: a quantity's mean or location."""
    spreads: Array
    levels: Sequence[str] = ()
    """Empty for a quantity. A binary column has only the level 1."""
    simulated: tuple[bool, bool] = (False, False)
    """Whether the centres, and the spreads, come from drawn rows."""

    @property
    def column(self) -> str:
        return self.part.family.columns[self.position]

    @property
    def index(self) -> int:
        return int(self.part.indices[self.position])

    @cached_property
    def overall(self) -> Array:
        return self.weights @ self.centres

    @cached_property
    def overall_spreads(self) -> Array:
        return np.sqrt(self.weights @ (self.spreads**2 + (self.centres - self.overall) ** 2))

    @cached_property
    def contrasts(self) -> Array:
        """K x L: how far each component lies from the whole, in the whole's standard deviations."""
        unit = np.where(self.overall_spreads > 0, self.overall_spreads, 1)
        return np.nan_to_num((self.centres - self.overall) / unit)

    @cached_property
    def explained(self) -> float:
        """The share of the variance that lies between the components; of levels, the largest."""
        return float((self.weights @ self.contrasts**2).max())


def profiles_of(parts: Sequence[Part], parameters: Parameters) -> list[Profile]:
    """Of these parts' columns, in the order of the table."""
    found = (profile for part in parts for profile in _profiles(part, parameters))
    return sorted(found, key=lambda profile: profile.index)


def _profiles(part: Part, parameters: Parameters) -> Iterator[Profile]:
    weights = parameters["weights"] / parameters["weights"].sum()
    if isinstance(part.family, ConditionalFamily):  # Its first column is the response.
        means, variances = part.family.typical_response(part.own(parameters))
        yield Profile(part, 0, weights, means[:, None], np.sqrt(variances)[:, None])
        return
    if part.kind == "level":
        table = level_probabilities(part, parameters)
        for position, levels in enumerate(part.categories.values()):
            own = table[:, position, : len(levels)]
            spreads = np.sqrt((own * (1 - own)).clip(0))
            yield Profile(part, position, weights, own, spreads, [*map(cell_text, levels)])
        return
    centres, squares = moments(part, parameters, diagonal=True)
    simulated = centres is None, squares is None
    if centres is None or squares is None:
        drawn = np.array(
            [(rows.mean(axis=0), rows.var(axis=0)) for rows in draws(part, parameters)]
        )
        centres = drawn[:, 0] if centres is None else centres
        squares = drawn[:, 1] if squares is None else squares
    if part.kind == "count":  # A mean on its floor stands for a count that never occurs.
        centres = np.where(centres < 1e-9, 0, centres)
    spreads, levels = np.sqrt(variances_of(squares).clip(0)), ["1"] * (part.kind == "binary")
    for position in range(len(part.indices)):
        centre, spread = centres[:, [position]], spreads[:, [position]]
        yield Profile(part, position, weights, centre, spread, levels, simulated)


def most_telling(
    profiles: Sequence[Profile], most: int, asked: Sequence[str] | None = None
) -> list[Profile]:
    """The columns asked for, or else those in which the components differ most, in their order."""
    if asked is None:
        best = sorted(profiles, key=lambda profile: -profile.explained)[:most]
        return sorted(best, key=lambda profile: profile.index)
    by_name = {profile.column: profile for profile in profiles}
    for name in set(asked) - by_name.keys():
        raise unknown("column", name, by_name)
    return [by_name[name] for name in asked]


def declarations(part: Part, family: Specification, parameters: Parameters) -> dict[str, Parameter]:
    """Of the part's own parameters; by their shapes, where the family declares nothing."""
    return {
        name: part.declared.get(name) or Parameter.like(values, len(part.indices))
        for name, values in parameters.items()
        if name.startswith(part.prefix) and name not in ("weights", *family.mixing_parameters)
    }


def readable(part: Part, family: Specification, parameters: Parameters) -> dict[str, Parameter]:
    """Those that a reader is shown: of latent Gaussians, only the means in the columns' units."""
    if is_latent(part):
        return part.named({"means": Parameter(role="mean")})
    return declarations(part, family, parameters)


def cell_text(value: Any) -> str:
    """A cell or a level, as it stood in the user's file."""
    return value if isinstance(value, str) else f"{value:.12g}"
