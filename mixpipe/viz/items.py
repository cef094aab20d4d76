"""Categorical and binary columns as items: named levels, and each component's chance of each."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from mixpipe.core.types import Array
from mixpipe.families import Categorical
from mixpipe.store.trace import Trace
from mixpipe.viz.kinds import item_parts

MOST_LEVELS = 12


class Item(NamedTuple):
    name: str
    levels: list[str]
    chances: Array
    """K x levels. A binary item has only the level 1."""
    information: float
    """How much its answer tells of the component: their mutual information."""


def items_of(trace: Trace) -> list[Item]:
    """In the order of the table's columns."""
    found, weights = {}, trace.model.parameters["weights"]
    for part in item_parts(trace):
        probabilities = part.own(trace.model.parameters)["probabilities"].swapaxes(0, 1)
        categories = part.family.categories if isinstance(part.family, Categorical) else {}
        for place, name, own in zip(part.indices, part.family.columns, probabilities, strict=True):
            if name in categories:
                levels = [f"{v:.12g}" if isinstance(v, float) else v for v in categories[name]]
                chances = own[:, : len(levels)]
            else:
                levels, chances = ["1"], np.column_stack([own, 1 - own])
            information = entr(weights @ chances).sum() - weights @ entr(chances).sum(axis=1)
            found[place] = Item(name, *_pooled(levels, chances[:, : len(levels)]), information)
    return [found[place] for place in sorted(found)]


def _pooled(levels: list[str], chances: Array) -> tuple[list[str], Array]:
    """Of too many levels, those that no component favours become one."""
    if len(levels) <= MOST_LEVELS:
        return levels, chances
    kept = np.sort(np.argsort(-chances.max(axis=0), kind="stable")[: MOST_LEVELS - 1])
    names = [*(levels[level] for level in kept), f"({len(levels) - len(kept)} others)"]
    return names, np.column_stack([chances[:, kept], np.delete(chances, kept, axis=1).sum(axis=1)])
