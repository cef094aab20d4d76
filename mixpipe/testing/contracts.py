"""Runs contracts, and reports all the broken ones together."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import numpy as np

from mixpipe.core.errors import unknown
from mixpipe.core.types import Array

Subject = TypeVar("Subject")


class ContractError(AssertionError):
    """`broken` says what is wrong, by the name of each broken contract."""

    def __init__(self, plugin: object, broken: dict[str, str]) -> None:
        super().__init__(plugin, broken)
        self.plugin, self.broken = plugin, broken

    def __str__(self) -> str:
        lines = (f"  {name}: {reason}" for name, reason in self.broken.items())
        return "\n".join([f"{type(self.plugin).__name__} breaks these contracts:", *lines])


class _Breach(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    """Unlike `assert`, this survives `python -O`."""
    if not holds:
        raise _Breach(otherwise)


def enforce(
    plugin: object,
    contracts: Sequence[Callable[[Subject], None]],
    subject: Subject,
    skip: Collection[str] = (),
) -> None:
    by_name = {contract.__name__: contract for contract in contracts}
    for name in set(skip) - by_name.keys():
        raise unknown("contract", name, by_name)
    broken, cause = {}, None
    for name, contract in by_name.items():
        try:
            if name not in skip:
                contract(subject)
        except _Breach as breach:
            broken[name] = str(breach)
        except Exception as error:
            broken[name], cause = f"It raised {type(error).__name__}: {error}", cause or error
    if broken:
        raise ContractError(plugin, broken) from cause


def agree(first: Array | float, second: Array | float, tolerance: float = 1e-8) -> bool:
    """Equal but for rounding, on the scale of the largest entry."""
    return np.shape(first) == np.shape(second) and bool(
        np.abs(first - second).max() <= tolerance * np.abs(second).max()
    )
