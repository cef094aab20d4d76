"""Which family each column calls for."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, unknown


def group_columns(data: Data, given: dict[str, list[str | int]]) -> dict[str, list[int]]:
    """Each family's columns by position: those given, and the rest by what they hold."""
    groups: dict[str, list[int]] = {}
    taken: set[int] = set()
    places = {name: place for place, name in enumerate(data.columns)}
    for family, columns in given.items():
        if family in ("auto", "mixed"):
            raise MixpipeError(f"family.groups cannot name {family!r}; leave its columns out.")
        for column in columns:
            place = places.get(str(column), column)
            if not (isinstance(place, int) and 0 <= place < len(places)):
                raise unknown("column in family.groups:", column, data.columns)
            if place in taken:
                raise MixpipeError(f"family.groups names column {data.columns[place]!r} twice.")
            taken.add(place)
            groups.setdefault(family, []).append(place)
    rest = [place for place in range(len(data.columns)) if place not in taken]
    for place, family in zip(rest, _decide(data, rest), strict=True):
        groups.setdefault(family, []).append(place)
    return groups


def _decide(data: Data, places: list[int]) -> list[str]:
    """0 and 1 are Bernoulli; text and other pairs of values, categorical; numbers, Gaussian."""
    binary = np.ones(len(data.columns), bool)
    for _, rows in data.blocks(weighted_only=True):
        binary &= ((rows == rows.astype(bool)) | (rows != rows)).all(axis=0)
        if not binary.any():
            break
    first_rows, kinds = data.thin(50).rows, []
    for place in places:
        if data.columns[place] in data.levels:
            kinds.append("categorical")
        elif binary[place]:
            kinds.append("bernoulli")
        elif len({value for value in first_rows[:, place].tolist() if value == value}) > 2:
            kinds.append("gaussian")
        else:
            values = data.values_in(place)
            pair = len(values) == 2 and np.isfinite(values).all() and data.total_weight > 4
            kinds.append("constant" if len(values) == 1 else "categorical" if pair else "gaussian")
    # A constant tells nothing, so it should not be what makes a table mixed.
    ordinary = "categorical" if "gaussian" not in kinds and "categorical" in kinds else "gaussian"
    return [ordinary if kind == "constant" else kind for kind in kinds]
