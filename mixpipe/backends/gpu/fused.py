"""The linear pass through the Triton kernels: their tiles, and their launches."""

from typing import Any

import torch
from torch import Tensor

from mixpipe.backends.gpu import kernels
from mixpipe.backends.gpu.device import LaunchError
from mixpipe.backends.gpu.plain import NEGLIGIBLE, choose
from mixpipe.backends.gpu.table import TILE, Table

_WARPS = 4096  # Fills any device. It fixes the order of the sums, so it is the same on all.
_RESPONSIBILITIES = 2**25  # How many may wait between the two kernels.


def _padded(size: int) -> int:
    return max(16, 1 << (size - 1).bit_length())


def responsibility_options(
    size: int, n_features: int, itemsize: int, drawing: bool
) -> dict[str, Any]:
    """The largest tiles with which `find_responsibilities` spills no register."""
    components, features = _padded(size), _padded(n_features)
    if fused := not drawing and components * features <= 512:
        rows = max(16, 32768 // (itemsize * components * features))
        tiles = {"FEATURES": features, "ROWS": rows, "num_warps": 1}  # More would repeat its work.
    else:
        tiles = {"FEATURES": 16, "ROWS": min(128, 16384 // (itemsize * components)), "num_warps": 4}
    fixed = {"NEGLIGIBLE": NEGLIGIBLE, "num_stages": 1, "enable_fp_fusion": True}
    return {"COMPONENTS": components, "FUSED": fused} | tiles | fixed


def collecting_options(size: int, n_features: int) -> dict[str, Any]:
    """Likewise for `collect`."""
    components = _padded(size)
    features = min(_padded(n_features), 64, 2048 // components)
    fixed = {"ROWS": 16, "TILE": TILE, "num_warps": 4, "num_stages": 2, "enable_fp_fusion": True}
    return {"COMPONENTS": components, "FEATURES": features} | fixed


def linear_pass(table: Table, coefficients: Tensor, key: int | None) -> Tensor:
    """As `plain.linear_pass`."""
    result, sums, total = table.blank_result(coefficients)
    n_models, size, width = coefficients.shape
    n_features, drawing = table.n_features, key is not None
    options = responsibility_options(size, n_features, coefficients.itemsize, drawing)
    longest = len(table.weights) if options["FUSED"] else _RESPONSIBILITIES // (n_models * size)
    for start, part in table.cut(longest // 4 if drawing else longest):
        n_rows = len(part.weights)
        n_programs = min(_WARPS // options["num_warps"], n_rows // options["ROWS"])
        totals = total.new_empty((n_programs, n_models))
        if options["FUSED"]:
            output = total.new_empty((n_programs, n_models * size, n_features))
        else:
            output = coefficients.new_empty((n_models, size, n_rows))
        arguments = part.weights, coefficients, output, totals, n_rows, n_features, width, size
        _launch(kernels.find_responsibilities, (1, n_programs, n_models), part, arguments, options)
        if key is not None:  # Only the padding has a weight that is not 1, and it draws nothing.
            output = choose(output, key + start)
        sums += (output if options["FUSED"] else _collect(part, output)).sum(dim=0)
        total += totals.sum()
    return result


def _collect(table: Table, responsibilities: Tensor) -> Tensor:
    (n_models, size, n_rows), n_features = responsibilities.shape, table.n_features
    options = collecting_options(size, n_features)
    n_tiles = -(-n_features // options["FEATURES"])
    enough = -(-_WARPS // (options["num_warps"] * n_tiles * n_models))
    n_programs = min(n_rows // TILE, enough)
    partial_sums = responsibilities.new_empty(
        (n_programs, n_models * size, n_features), dtype=torch.float64
    )
    arguments = responsibilities, partial_sums, n_rows, n_features, size
    _launch(kernels.collect, (n_tiles, n_programs, n_models), table, arguments, options)
    return partial_sums


def _launch(
    kernel: Any,
    grid: tuple[int, int, int],
    table: Table,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> None:
    columns = table.columns
    try:
        with torch.cuda.device_of(columns):  # Triton launches on the current device.
            kernel[grid](columns, columns.stride(0), table.factors, *arguments, **options)
    except Exception as error:  # Too few registers, no C compiler, an old GPU: of no one type.
        raise LaunchError((str(error).strip() or repr(error)).splitlines()[-1]) from error
