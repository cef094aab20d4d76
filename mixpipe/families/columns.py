"""Which family each column calls for."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.frames import Ordered
from mixpipe.core.scans import are_binary, distinct_values
from mixpipe.core.source import InMemory, Piece
from mixpipe.core.types import Array

_MOST_LEVELS = 12  # Months, and ratings from 0 to 10.


def group_columns(
    data: Data, given: dict[str, list[str | int]], coded: bool, ordinal: bool = False
) -> dict[str, list[int]]:
    """Each family's columns by position: those given, and the rest by what they hold.

    If `coded`, a few numbers that each repeat are levels too, as codes and ratings are.
    If `ordinal`, levels that are declared in order get that family.
    """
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
    for index, family in zip(rest, _decide(data, rest, coded), strict=True):
        levels = data.levels.get(data.columns[index])
        is_graded = ordinal and isinstance(levels, Ordered) and len(levels) > 2
        groups.setdefault("ordinal" if is_graded else family, []).append(index)
    return groups


def _decide(data: Data, indices: list[int], coded: bool) -> list[str]:
    """0 and 1 are Bernoulli; text and other pairs of values, categorical; numbers, Gaussian."""
    few, most = data.few(50), _MOST_LEVELS if coded else 2
    binary = np.flatnonzero(are_binary(InMemory(Piece(few)), np.arange(len(data.columns))))
    known = dict.fromkeys(binary[are_binary(data.source, binary)].tolist(), "bernoulli")
    known |= {index: "categorical" for index in indices if data.columns[index] in data.levels}
    doubtful = [
        index
        for index in indices
        if index not in known and len({x for x in few[:, index].tolist() if x == x}) <= most
    ]
    for index, values in zip(doubtful, distinct_values(data.source, doubtful), strict=True):
        if len(values) == 1:
            known[index] = "constant"
        elif 1 < len(values) <= most and np.isfinite(values).all():
            cells = data.sample().dense()[:, index] if coded else few[:, index]
            n_seen = data.total_weight * np.mean(cells == cells)
            if len(values) == 2 and (n_seen > 10 if coded else data.total_weight > 4):
                known[index] = "categorical"
            elif len(values) > 2 and n_seen > 5 * len(values) and not _parts_groups(values, cells):
                known[index] = "coded"
    kinds = [known.get(index, "gaussian") for index in indices]
    # Levels alone tell groups apart only from three columns on (Allman and others 2009).
    alone = len(data.columns) - kinds.count("constant") < 3 and "gaussian" not in kinds
    kinds = [
        ("gaussian" if alone else "categorical") if kind == "coded" else kind for kind in kinds
    ]
    # A constant tells nothing, so it should not be what makes a table mixed.
    has_levels = "categorical" in kinds and (coded or "gaussian" not in kinds)
    return [
        ("categorical" if has_levels else "gaussian") if kind == "constant" else kind
        for kind in kinds
    ]


def _parts_groups(values: Array, cells: Array) -> bool:
    """Whether the numbers lie in two sizeable bunches far apart, which levels could not show."""
    gaps = np.diff(values)
    widest = int(gaps.argmax())
    if not 0 < widest < len(gaps) - 1 or gaps[widest] < 2 * (gaps.sum() - gaps[widest]):
        return False
    return bool(0.2 < np.mean(cells[cells == cells] <= values[widest]) < 0.8)
