"""The one loop. Iterations, races, moves, model selection and refits are all nested calls of it.

Each call turns an immutable value into the next. So where a fit stands is the value of every call
under way, with the results of the calls that their current steps have finished. To resume, the
same code runs again: finished calls return at once, and the others begin at their values.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

import numpy as np

Value = TypeVar("Value")
Item = TypeVar("Item")


class Call(NamedTuple):
    outer: "Call | None"
    number: int
    """Of its current step."""
    value: Any
    """What that step began with. The outermost call, which is the phase itself, has its name."""
    results: tuple[Any, ...] = ()

    def stack(self) -> list["Call"]:
        """From the outermost."""
        return [*self.outer.stack(), self] if self.outer else [self]


class Loop:
    def __init__(self, seed: int, resume: Call | None = None) -> None:
        self.seed, self._resume = seed, resume
        self._call, self._replay = Call(None, 0, ""), list[Call]()

    @property
    def position(self) -> Call:
        """It never falls behind the one that is being resumed."""
        return self._resume or self._call

    def begin(self, phase: str) -> None:
        """Earlier phases' results are the caller's to keep."""
        stack = self._resume.stack() if self._resume else []
        self._replay = stack if stack and stack[0].value == phase else []
        self._call = Call(None, 0, phase)

    def __call__(
        self, value: Value, step: Callable[[Value], Value | None], number: int = 0
    ) -> Value:
        """Take steps until one gives None, and return the last value."""
        outer = self._call
        if self._replay:
            if len(outer.results) < len(self._replay[0].results):
                return self._finished(outer, self._replay[0].results[len(outer.results)])
            _, *self._replay = self._replay
            number, value = self._replay[0].number, self._replay[0].value
            if len(self._replay) == 1:  # Positions are taken as the innermost call begins a step.
                self._replay, self._resume = [], None
        while True:
            self._call = Call(outer, number, value)
            if (following := step(value)) is None:
                return self._finished(outer, value)
            number, value = number + 1, following

    def _finished(self, outer: Call, result: Value) -> Value:
        self._call = outer._replace(results=(*outer.results, result))
        return result

    def fold(
        self, items: Sequence[Item], value: Value, step: Callable[[Value, Item], Value | None]
    ) -> Value:
        """A step for each item, or until one gives None."""

        def numbered(value: Value) -> Value | None:
            number = self._call.number
            return step(value, items[number]) if number < len(items) else None

        return self(value, numbered)

    def once(self, work: Callable[[], Value]) -> Value:
        """Work of which only the result is remembered."""
        return self(list[Value](), lambda found: None if found else [work()])[0]

    def rng(self) -> np.random.Generator:
        """Keyed by the position, so it must not be drawn from within a further call."""
        first, *others = stack = self._call.stack()
        steps = [each for call in stack for each in (call.number, len(call.results))]
        return np.random.default_rng([self.seed, crc32(first.value.encode()), len(others), *steps])
