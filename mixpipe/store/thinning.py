"""A bounded record of an unbounded run."""

from typing import Generic, TypeVar

Value = TypeVar("Value")


class Thinned(Generic[Value]):
    """Keeps the iterations that have few significant bits: all early ones, then ever fewer.

    What is kept depends only on how far the run has come, so resuming does not change it.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.bits = capacity.bit_length()
        self.values: dict[int, Value] = {}

    def wants(self, iteration: int) -> bool:
        return iteration % (1 << max(0, iteration.bit_length() - self.bits)) == 0

    def add(self, iteration: int, value: Value) -> None:
        if not self.wants(iteration):
            return
        self.values[iteration] = value
        while len(self.values) > self.capacity and self.bits > 1:
            self.bits -= 1
            self.values = {kept: value for kept, value in self.values.items() if self.wants(kept)}

    def ending_with(self, iteration: int, value: Value) -> dict[int, Value]:
        earlier = {kept: value for kept, value in self.values.items() if kept < iteration}
        return earlier | {iteration: value}
