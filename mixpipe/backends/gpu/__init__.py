"""The pass on a GPU. Importing this module imports neither PyTorch nor Triton."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from mixpipe.backends.threads import Workers, single_threaded_blas
from mixpipe.core.backend import Backend, Rows
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register
from mixpipe.core.specification import Specification
from mixpipe.core.types import Positive

if TYPE_CHECKING:
    from mixpipe.backends.gpu.device import Device


@register("backend", "gpu")
@dataclass
class GPU(Backend):
    """One CUDA device, through PyTorch and Triton."""

    dtype: Literal["float64", "float32"] = "float64"
    device: str = "cuda"
    memory_gb: Positive | None = None
    """How much data to keep on the device; the rest streams. By default, most of what is free."""
    triton: bool = True
    """False leaves all the arithmetic to PyTorch."""

    remote = True

    def hosting(self, data: Data) -> AbstractContextManager[Data]:
        self._find()  # Before a search has spent any time.
        return super().hosting(data)

    @contextmanager
    def open(self, data: Data, family: Specification, n_components: int) -> Iterator[Rows]:
        device = self._find()
        from mixpipe.backends.gpu.batches import Batches
        from mixpipe.backends.gpu.rows import DeviceRows

        with single_threaded_blas(), device.in_use():
            yield DeviceRows(Batches(data, family, n_components, device, Workers()))

    def _find(self) -> "Device":
        if not find_spec("torch"):
            raise MixpipeError(
                "backend=gpu needs PyTorch, which is not installed: pip install 'mixpipe[gpu]'"
            )
        from mixpipe.backends.gpu.device import find_device

        return find_device(self.device, self.dtype, self.memory_gb, self.triton)
