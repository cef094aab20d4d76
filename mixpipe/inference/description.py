"""A model in plain words: what each column was taken for, what was shrunk, and what chose it.

A family may give its own words, by `describe_columns()` and `describe_shrinkage(parameters)`.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixpipe.core.errors import counted, joined_by_and
from mixpipe.core.options import options_of
from mixpipe.core.part import Part
from mixpipe.core.shrinkage import shrinks
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.moments import ZEROS
from mixpipe.inference.profiles import cell_text

CRITERION_NAMES = {
    "held_out": "held-out log-likelihood",
    "evidence": "evidence",
    "net_evidence": "net evidence",
}
CRITERION_MEANINGS = {
    "evidence": "Evidence is the log-probability of the data, with the parameters averaged out.",
    "net_evidence": "Net evidence is the log-probability of the data, with the parameters "
    "averaged out, less a price for each component after the first.",
}
OTHERWISE = "family.groups.FAMILY=[column,...]", "family.shrinkage=0"
OTHERWISE_IN_PYTHON = "Auto(groups={FAMILY: [column, ...]})", "Auto(shrinkage=0)"
_KINDS = {"real": "a measurement", "count": "a count", "binary": "yes or no"}
_MOST_GROUPS, _MOST_NAMES = 8, 6


class Group(NamedTuple):
    """Columns that were treated alike."""

    family: str
    taken_for: str
    columns: list[str]

    @property
    def names(self) -> str:
        return few(self.columns, _MOST_NAMES)


class Description(NamedTuple):
    groups: list[Group]
    shrinkage: str | None
    n_factors: int | None
    choice: str | None

    @classmethod
    def of(
        cls, family: Specification, parameters: Parameters, selection: dict[str, Array] | None
    ) -> "Description":
        groups = [
            Group(part.name, phrase, [column])
            for part in family.parts
            for column, phrase in zip(part.family.columns, _phrases(part), strict=True)
        ]
        drawn = (_shrinkage(part, parameters) for part in family.parts if shrinks(part.family))
        factors = (options_of(part.family).get("n_factors") for part in family.parts)
        return cls(
            _merged(groups),
            "; ".join(filter(None, drawn)) or None,
            next(filter(None, factors), None),
            describe_choice(selection) if selection else None,
        )

    def as_text(self, advice: str | None) -> str:
        lines = ["The columns were taken for:"]
        lines += [
            f"  {each.names}: {each.taken_for} ({each.family})" for each in brief(self.groups)
        ]
        if self.n_factors:
            lines.append(f"Each component has {counted(self.n_factors, 'factor')}.")
        lines.append(f"Shrinkage: {self.shrinkage or 'none'}.")
        if self.choice:
            lines.append(f"Chosen: {self.choice}.")
        return "\n".join(lines + ([advice] if advice else []))


def is_automatic(family: Any) -> bool:
    """Whether the family that was asked for chooses each column's model itself."""
    return not getattr(family, "is_textbook", True)


def advice(asked: Any, spellings: tuple[str, str]) -> str | None:
    """How to overrule such a family."""
    if not is_automatic(asked):
        return None
    return (
        f"To say otherwise, set {spellings[0]}, where gaussian keeps a column on its own scale. "
        f"{spellings[1]} gives the textbook model."
    )


def brief(groups: list[Group]) -> list[Group]:
    """Of too many groups, those of one kind become one, without their details."""
    if len(groups) <= _MOST_GROUPS:
        return groups
    kinds = _merged([each._replace(taken_for=each.taken_for.split(", ")[0]) for each in groups])
    # A group that is alone of its kind takes no more room with its details.
    whole = {tuple(each.columns): each for each in groups}
    return [whole.get(tuple(each.columns), each) for each in kinds]


def few(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(names[:most]) + more


def criterion_name(criterion: str) -> str:
    return CRITERION_NAMES.get(criterion, criterion.upper())


def describe_choice(table: dict[str, Array]) -> str | None:
    """What was chosen, by which criterion, and among what. A given model that was only tested
    against a smaller one was no choice.
    """
    if len(table["n_components"]) == 1 and np.isfinite(table.get("lrt_p", np.nan)):
        return None
    criterion, sizes = str(table["criterion"][0]), table["n_components"]
    pruned, structures = criterion == "elbo", list(dict.fromkeys(table["covariance"].tolist()))
    name, varied = criterion_name(criterion), len(structures) > 1
    if varied and not (pruned or np.ptp(sizes) or structures[2:]):
        return f"covariance by {name}, between {joined_by_and(structures)}"
    chosen = ["components"] * bool(pruned or np.ptp(sizes) or not varied) + ["covariance"] * varied
    among = "pruning" if pruned and len(sizes) == 1 else "among"
    return f"{' and '.join(chosen)} by {name}, {among} {tally(table)}"


def tally(table: dict[str, Array]) -> str:
    sizes, n_collapsed = table["n_components"], int(table["collapsed"].sum())
    noun = "structure" if len(sizes) > 1 and not np.ptp(sizes) else "model"
    return counted(len(sizes), noun) + f" ({n_collapsed} collapsed)" * bool(n_collapsed)


def _merged(groups: list[Group]) -> list[Group]:
    columns: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in groups:
        columns[each.family, each.taken_for] += each.columns
    return [Group(*key, own) for key, own in columns.items()]


def _phrases(part: Part) -> list[str]:
    if stated := getattr(part.family, "describe_columns", None):
        return stated()
    if part.kind == "level":
        return [*map(_of_levels, part.categories.values())]
    phrase = _KINDS[part.kind]
    if ZEROS in part.family.parameters:
        phrase += ", with its own share of zeros"
    if part.whole_rows:
        phrase += ", as part of a whole row"
    return [phrase] * len(part.indices)


def _of_levels(levels: list[Any]) -> str:
    if len(levels) == 1:
        return "a constant"
    if levels == [0, 1]:
        return _KINDS["binary"]
    if isinstance(levels[0], str):
        return f"{len(levels)} levels"
    link = "and" if len(levels) == 2 else "to"
    return f"{len(levels)} levels, coded {cell_text(levels[0])} {link} {cell_text(levels[-1])}"


def _shrinkage(part: Part, parameters: Parameters) -> str:
    stated = getattr(part.family, "describe_shrinkage", None)
    phrase = stated(part.own(parameters)) if stated else "parameters drawn toward one another"
    return f"{part.name} {phrase}" if phrase and part.prefix else phrase
