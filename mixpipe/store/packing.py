"""A search's position as one string of bytes. It is plain values, arrays and a few named tuples.

As HDF5 groups, its thousands of small arrays would take seconds to write.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mixpipe import fitting
from mixpipe.core.algorithm import State
from mixpipe.core.types import Array
from mixpipe.fitting.criteria import Scores
from mixpipe.fitting.loop import Call
from mixpipe.fitting.results import Choice, Frame, Run, Start
from mixpipe.fitting.selection import Candidate

_RECORDS = {
    kind.__name__: kind for kind in (Call, Candidate, Choice, Frame, Run, Scores, Start, State)
}


@cache
def _edition() -> str:
    """A position means something only to the code that took it."""
    sources = sorted(Path(fitting.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def pack(position: Call) -> Array:
    """A list of nodes, each after those that it refers to. What is shared is stored once."""
    nodes: list[Any] = []
    indices: dict[int, int] = {}

    def add(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray | dict | list | tuple):
            return value
        if id(value) not in indices:
            if isinstance(value, np.ndarray):
                node = "array", value.dtype.str, value.shape, value.tobytes()
            elif isinstance(value, dict):
                node = "dict", [*value], [*map(add, value.values())]  # type: ignore[assignment]
            else:
                node = type(value).__name__, [*map(add, value)]  # type: ignore[assignment]
            indices[id(value)] = len(nodes)
            nodes.append(node)
        return [indices[id(value)]]

    add(position)
    return np.frombuffer(msgspec.msgpack.encode([_edition(), nodes]), np.uint8)


def unpack(packed: Array) -> Call | None:
    """None if other code packed it. That part of the fit then starts again."""
    edition, nodes = msgspec.msgpack.decode(packed.data)
    values: list[Any] = []

    def found(items: list[Any]) -> list[Any]:
        return [values[item[0]] if isinstance(item, list) else item for item in items]

    for kind, *content in nodes if edition == _edition() else ():
        if kind == "array":
            dtype, shape, cells = content
            values.append(np.frombuffer(cells, dtype).reshape(shape).copy())
        elif kind == "dict":
            values.append(dict(zip(content[0], found(content[1]), strict=True)))
        elif kind in _RECORDS:
            values.append(_RECORDS[kind](*found(content[0])))
        else:
            values.append({"list": list, "tuple": tuple}[kind](found(content[0])))
    return values[-1] if values else None
