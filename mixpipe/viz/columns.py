"""A run's modelled columns, by what can be drawn of them."""

from dataclasses import replace

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.part import Kind, Part
from mixpipe.core.types import Array
from mixpipe.store.trace import Trace


def table_parts(trace: Trace, *kinds: Kind) -> list[Part]:
    """Those of these kinds, unless they are pixels, which have figures of their own."""
    parts = [] if trace.sample.image_shape else trace.model.family.parts
    return [part for part in parts if part.kind in kinds]


def numeric_parts(trace: Trace) -> list[Part]:
    """Those whose cells are quantities, and not codes. Binary pixels count as grey levels."""
    coded = ("level",) if trace.sample.image_shape else ("level", "binary")
    parts = trace.model.family.parts
    return [part for part in parts if part.kind not in coded and not part.is_conditional]


def numeric_indices(trace: Trace) -> list[int]:
    return sorted(index for part in numeric_parts(trace) for index in part.indices.tolist())


def narrowed(sample: Data, indices: list[int] | Array) -> Data:
    """Some columns, with their part of the region that figures show."""
    if np.array_equal(indices, range(len(sample.columns))):
        return sample
    extent = None if sample.extent is None else np.asarray(sample.extent)[indices]
    return replace(sample.select(indices), extent=extent)
