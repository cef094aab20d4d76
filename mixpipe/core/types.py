"""Type aliases. The annotated ones are checked when they mark a plugin's option."""

from collections.abc import Iterable
from math import prod
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Parameters: TypeAlias = dict[str, Array]
"""Arrays by name, each with the components on its first axis."""

Numbers: TypeAlias = Any
"""A number or nested lists of numbers, whose shape the plugin checks against the data."""

Scales: TypeAlias = tuple[Any, Any]
"""Two numbers, or two K x 1 arrays of them."""

Count: TypeAlias = Annotated[int, Meta(ge=1)]
Whole: TypeAlias = Annotated[int, Meta(ge=0)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=1e300)]
NonNegative: TypeAlias = Annotated[float, Meta(ge=0, le=1e300)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]


def per_component(values: Array, like: Array) -> Array:
    """K numbers, shaped to multiply an array that has the components on its first axis."""
    return values.reshape((-1,) + (1,) * (like.ndim - 1))


def stacked(models: list[Parameters]) -> Parameters:
    """Several models' components, one model's after another's."""
    return {name: np.concatenate([model[name] for model in models]) for name in models[0]}


def unflattened(lines: Array, shapes: Iterable[tuple[int, ...]]) -> list[Array]:
    """Views of consecutive stretches of the last axis, each in its shape."""
    views, start = [], 0
    for shape in shapes:
        stretch = lines[..., start : (start := start + prod(shape))]
        views.append(stretch.reshape(lines.shape[:-1] + shape))
    return views
