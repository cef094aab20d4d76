"""Eight float64 held as one value, for loops too short for LLVM to vectorise by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from mixpipe.core.types import Array
from mixpipe.kernels.jit import inner, intrinsic

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = builder.mul(arguments[1], arguments[1].type(LANES))
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def load(context: Any, table: Any, row: Any) -> Any:
    """A row of a contiguous table that is LANES wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(table, types.intp), generate


@intrinsic
def store(context: Any, table: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(table, types.intp, _lanes), generate


@intrinsic
def add(context: Any, first: Any, second: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, arguments: builder.fadd(*arguments)


@inner
def aligned(n_rows: int, n_columns: int) -> Array:
    """An unfilled matrix that begins on a cache line, so that no vector load straddles two."""
    room = np.empty(n_rows * n_columns + LANES)
    skip = -(np.int64(room.ctypes.data) // 8) % LANES
    return room[skip : skip + n_rows * n_columns].reshape((n_rows, n_columns))


@inner
def tables(n_groups: int, n_rows: int) -> Array:
    """Zeros, n_groups x n_rows x LANES."""
    room = aligned(n_groups * n_rows, LANES)
    room.fill(0.0)
    return room.reshape((n_groups, n_rows, LANES))
