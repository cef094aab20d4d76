"""Which family each column calls for."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.scans import are_binary, distinct_values
from mixpipe.core.source import InMemory, Piece


def group_columns(data: Data, given: dict[str, list[str | int]]) -> dict[str, list[int]]:
    """Each family's columns by position: those given, and the rest by what they hold."""
    groups: dict[str, list[int]] = {}
    taken: set[int] = set()
    indices = {name: index for index, name in enumerate(data.columns)}
    for family, columns in given.items():
        if family in ("auto", "mixed"):
            raise MixpipeError(f"family.groups cannot name {family!r}; leave its columns out.")
        for column in columns:
            index = indices.get(str(column), column)
            if not (isinstance(index, int) and 0 <= index < len(indices)):
                raise unknown("column in family.groups:", column, data.columns)
            if index in taken:
                raise MixpipeError(f"family.groups names column {data.columns[index]!r} twice.")
            taken.add(index)
            groups.setdefault(family, []).append(index)
    rest = [index for index in range(len(data.columns)) if index not in taken]
    for index, family in zip(rest, _decide(data, rest), strict=True):
        groups.setdefault(family, []).append(index)
    return groups


def _decide(data: Data, indices: list[int]) -> list[str]:
    """0 and 1 are Bernoulli; text and other pairs of values, categorical; numbers, Gaussian."""
    few = data.few(50)
    binary = np.flatnonzero(are_binary(InMemory(Piece(few)), np.arange(len(data.columns))))
    known = dict.fromkeys(binary[are_binary(data.source, binary)].tolist(), "bernoulli")
    known |= {index: "categorical" for index in indices if data.columns[index] in data.levels}
    doubtful = [
        index
        for index in indices
        if index not in known and len({x for x in few[:, index].tolist() if x == x}) <= 2
    ]
    for index, values in zip(doubtful, distinct_values(data.source, doubtful), strict=True):
        pair = len(values) == 2 and np.isfinite(values).all() and data.total_weight > 4
        known[index] = "constant" if len(values) == 1 else "categorical" if pair else "gaussian"
    kinds = [known.get(index, "gaussian") for index in indices]
    # A constant tells nothing, so it should not be what makes a table mixed.
    ordinary = "categorical" if "gaussian" not in kinds and "categorical" in kinds else "gaussian"
    return [ordinary if kind == "constant" else kind for kind in kinds]
