"""A model's columns by what can be drawn of them: items, counts and measurements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import unknown
from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.families import Bernoulli, Categorical, Poisson
from mixpipe.fitting.model import Model
from mixpipe.store.trace import Trace
from mixpipe.viz.sampled import settled


def item_parts(trace: Trace) -> list[Part]:
    return _parts(trace, (Bernoulli, Categorical))


def count_parts(trace: Trace) -> list[Part]:
    return _parts(trace, (Poisson,))


def numeric_parts(trace: Trace) -> list[Part]:
    """Those whose cells are quantities, and not codes. Binary pixels count as grey levels."""
    coded = (Categorical,) if trace.sample.image_shape else (Categorical, Bernoulli)
    return [
        part
        for part in trace.model.family.parts
        if not isinstance(part.family, coded)
        and trace.sample.levels.keys().isdisjoint(part.family.columns)
    ]


def numeric_places(trace: Trace) -> list[int]:
    return sorted(place for part in numeric_parts(trace) for place in part.indices.tolist())


def measurements(trace: Trace, n_columns: int) -> Trace | None:
    """The run's marginal over its numbers other than counts, if one family has just so many."""
    trace = settled(trace)
    parts = [part for part in numeric_parts(trace) if not isinstance(part.family, Poisson)]
    if len(parts) != 1 or len(parts[0].indices) != n_columns:
        return None
    (part,) = parts
    if part.family is trace.model.family.family and not trace.model.family.terms:
        return trace

    def own(parameters: Parameters) -> Parameters:
        return part.own(parameters) | {"weights": parameters["weights"]}

    return replace(
        trace,
        parameters=own(trace.parameters),
        model=Model(Specification(part.family), own(trace.model.parameters)),
        sample=narrowed(trace.sample, part.indices),
    )


def narrowed(sample: Data, places: list[int] | Array) -> Data:
    """Some columns, with their part of the region that figures show."""
    extent = None if sample.extent is None else np.asarray(sample.extent)[places]
    return replace(sample.select(places), extent=extent)


def choose(names: Sequence[str], asked: Sequence[str] | None, merit: Array, most: int) -> list[int]:
    """The places of the columns asked for, or else of the `most` best, in their own order."""
    if asked is None:
        return sorted(np.argsort(-merit, kind="stable")[:most].tolist())
    for name in set(asked) - set(names):
        raise unknown("column", name, names)
    return [names.index(name) for name in asked]


def _parts(trace: Trace, families: tuple[type, ...]) -> list[Part]:
    """Pixels have figures of their own."""
    parts = [] if trace.sample.image_shape else trace.model.family.parts
    return [part for part in parts if isinstance(part.family, families)]
