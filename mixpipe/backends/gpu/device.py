"""Which device to use, and what it has room and kernels for."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import psutil
import torch

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array

_BATCH_CELLS = 2**25  # Not from the free memory, which would let other programs change a digit.
_WORKSPACE = 4 * 8 * _BATCH_CELLS


class LaunchError(Exception):
    """A Triton kernel could not be compiled, or does not fit the device."""


class Device(NamedTuple):
    where: torch.device
    dtype: torch.dtype
    room: float
    """The bytes of data that may stay there."""
    batch_cells: int
    """How many numbers are sent, or kept, as one."""
    has_triton: bool

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise MixpipeError(
                f"{self.where} ran out of memory. Set backend.memory_gb lower, to stream more rows."
            ) from None


def find_device(name: str, dtype: str, memory_gb: float | None, triton: bool) -> Device:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise MixpipeError(f"backend.device={name!r} is not cuda, cuda:N or cpu.")
    where = torch.device(name)
    if where.type == "cuda":
        _require_gpu(where)
    else:
        triton &= os.environ.get("TRITON_INTERPRET") == "1"
    if memory_gb is None:
        room, batch_cells = 0.8 * _free_bytes(where) - _WORKSPACE, _BATCH_CELLS
    else:
        room, batch_cells = memory_gb * 1e9, int(min(_BATCH_CELLS, max(1024, memory_gb * 1e9 / 32)))
    has_triton = triton and find_spec("triton") is not None
    return Device(where, getattr(torch, dtype), room, batch_cells, has_triton)


def _require_gpu(where: torch.device) -> None:
    if not torch.cuda.is_available():
        cause = "PyTorch finds none" if torch.version.cuda else "this PyTorch is built without CUDA"
        raise MixpipeError(f"No GPU for backend=gpu: {cause}. Use backend=cpu.")
    if (where.index or 0) >= (count := torch.cuda.device_count()):
        raise MixpipeError(f"There is no backend.device={where}: the last is cuda:{count - 1}.")


def _free_bytes(where: torch.device) -> int:
    if where.type == "cpu":
        return psutil.virtual_memory().available // 2
    index = torch.cuda.current_device() if where.index is None else where.index
    reusable = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
    return torch.cuda.mem_get_info(index)[0] + reusable


def send(array: Array, where: torch.device) -> torch.Tensor:
    """Upload without waiting for the work that is queued there."""
    return torch.from_numpy(np.require(array, None, ["C", "W"])).to(where, non_blocking=True)


def fetch(tensor: torch.Tensor) -> Array:
    return tensor.cpu().numpy()
