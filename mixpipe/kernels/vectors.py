"""Short runs of float64 held as one value, for loops that LLVM would not keep in registers.

A `strip` is as many of the processor's vectors as leave room for four sums of that size.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from mixpipe.kernels.jit import intrinsic

_TARGET = cpu_target.target_context.codegen().magic_tuple()  # Which also keys Numba's cache.
WIDTH, PARTS = (8, 4) if "+avx512f" in _TARGET[2] else (4, 2)
STRIP = WIDTH * PARTS
LANES = 8
"""A cache line."""


class _Vector(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector({size})")


def _of(size: int) -> Any:
    return ir.VectorType(ir.DoubleType(), size)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _of(kind.size)))


def _address(context: Any, builder: Any, kind: Any, arguments: Any, size: int) -> Any:
    matrix, row, column = arguments[:3]
    array = context.make_array(kind)(context, builder, matrix)
    index = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.bitcast(builder.gep(array.data, [index]), _of(size).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    mask = ir.VectorType(ir.IntType(32), len(indices))(indices)
    return builder.shuffle_vector(first, second, mask)


def _loader(size: int) -> Any:
    @intrinsic
    def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, matrix, arguments, size), align=8)

        return _Vector(size)(matrix, types.intp, types.intp), generate

    return load


# Each takes a C-contiguous matrix, a row and a column.
load_lanes, load_parts, load_vector, load_strip = map(_loader, (LANES, PARTS, WIDTH, STRIP))


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, matrix, arguments, value.size)
        builder.store(arguments[3], address, align=8)

    return types.void(matrix, types.intp, types.intp, value), generate


def _pure(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda _, builder, __, arguments: emit(builder, *arguments)


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    return _pure(first(first, second), lambda builder, *both: builder.fadd(*both))


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, total: Any) -> Any:
    def emit(builder: Any, *values: Any) -> Any:
        kind, name = _of(total.size), f"llvm.fmuladd.v{total.size}f64"
        function = get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, values)

    return _pure(total(first, second, total), emit)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A strip that repeats a number, or a vector."""

    def emit(builder: Any, given: Any) -> Any:
        if not isinstance(value, _Vector):
            given = builder.insert_element(_of(1)(None), given, ir.IntType(32)(0))
        return _shuffle(builder, given, given, [i % given.type.count for i in range(STRIP)])

    return _pure(_Vector(STRIP)(value), emit)


@intrinsic
def load_down(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """A strip of one vector from each of PARTS rows; the last row stands for any beyond it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, first, column = arguments
        n_rows = builder.extract_value(context.make_array(matrix)(context, builder, array).shape, 0)
        parts = []
        for row in (builder.add(first, first.type(part)) for part in range(PARTS)):
            last = builder.sub(n_rows, row.type(1))
            row = builder.select(builder.icmp_signed("<", row, last), row, last)
            address = _address(context, builder, matrix, (array, row, column), WIDTH)
            parts.append(builder.load(address, align=8))
        while len(parts) > 1:
            indices = [*range(2 * parts[0].type.count)]
            parts = [
                _shuffle(builder, parts[i], parts[i + 1], indices) for i in range(0, len(parts), 2)
            ]
        return parts[0]

    return _Vector(STRIP)(matrix, types.intp, types.intp), generate


@intrinsic
def totals(_: Any, strip: Any) -> Any:
    """The sum of each of a strip's vectors."""

    def emit(builder: Any, value: Any) -> Any:
        for width in (width for width in (4, 2, 1) if width < WIDTH):
            lower = [part * 2 * width + i for part in range(PARTS) for i in range(width)]
            halves = lower, [index + width for index in lower]
            value = builder.fadd(*(_shuffle(builder, value, value, half) for half in halves))
        return value

    return _pure(_Vector(PARTS)(strip), emit)


@intrinsic
def transpose(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the WIDTH x WIDTH square at source[row, column] to target[column, row]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(kind: Any, array: Any, first: Any, offset: int, second: Any) -> Any:
            at = array, builder.add(first, first.type(offset)), second
            return _address(context, builder, kind, at, WIDTH)

        given, row, column, room = arguments
        lines = [
            builder.load(address(source, given, row, i, column), align=8) for i in range(WIDTH)
        ]
        for step in (step for step in (1, 2, 4) if step < WIDTH):
            lower = [i + (WIDTH - step) * bool(i & step) for i in range(WIDTH)]
            lines = [
                _shuffle(
                    builder, lines[i & ~step], lines[i | step], [p + (i & step) for p in lower]
                )
                for i in range(WIDTH)
            ]
        for i, line in enumerate(lines):
            builder.store(line, address(target, room, column, i, row), align=8)

    return types.void(source, types.intp, types.intp, target), generate
