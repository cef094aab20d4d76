"""A PyTorch tensor as the rows of a fit, left on whichever device holds it."""

from typing import Any

import numpy as np
import torch

from mixpipe.backends.gpu.device import fetch, send
from mixpipe.core.errors import MixpipeError, require_two_axes
from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array


class TensorRows(Source):
    """Only the rows that are asked for come to the host."""

    def __init__(self, tensor: torch.Tensor, weights: Any = None) -> None:
        self.tensor = _plain(tensor)
        require_two_axes(tensor.ndim)
        self.shape, self.weighted = (tensor.shape[0], tensor.shape[1]), weights is not None
        if isinstance(weights, torch.Tensor):
            weights = _on_host(_plain(weights))
        self.weights = None if weights is None else np.array(weights, dtype=float)
        if self.weights is not None and self.weights.shape != self.shape[:1]:
            raise MixpipeError(f"The weights have shape {self.weights.shape}, not one per row.")

    def read(self, rows: slice) -> Piece:
        return Piece(_on_host(self.tensor[rows]), self.weights_at(rows))

    def take(self, indices: Array) -> Piece:
        rows = self.tensor[send(indices, self.tensor.device)]
        return Piece(_on_host(rows), self.weights_at(indices))

    def count_empty(self, covariates: tuple[int, ...]) -> int:
        if covariates:
            return super().count_empty(covariates)
        return int(self.tensor[self.tensor[:, 0].isnan()].isnan().all(dim=1).sum())

    def weights_at(self, selection: slice | Array) -> Array | None:
        return None if self.weights is None else self.weights[selection]


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided or tensor.is_complex() or tensor.is_quantized:
        raise MixpipeError(
            f"A tensor must be dense and real, not {tensor.layout} with {tensor.dtype}."
        )
    return tensor.detach()


def _on_host(tensor: torch.Tensor) -> Array:
    is_short = tensor.is_floating_point() and tensor.itemsize < 4  # NumPy lacks most of those.
    return fetch(tensor.float() if is_short else tensor)
