"""Rows laid out for linear scores, in which every feature is the product of two columns."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

TILE = 256
"""The most rows that are ever added up in float32."""
WORKING_CELLS = 2**23
"""The size of one temporary array."""


class Table(NamedTuple):
    columns: Tensor
    """C x B: ones, the centred values, then the binary columns. Rows of zeros, whose weight is
    zero, make B a multiple of `TILE`."""
    factors: Tensor
    """2 x F: the columns whose product each feature is."""
    weights: Tensor

    @property
    def n_features(self) -> int:
        """The last binary columns do not count if no row here has a one in them."""
        return self.factors.shape[1]

    def blank_result(self, coefficients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Zeros for a pass to add to: all of them, and views of the used sums and of the total."""
        result = coefficients.new_zeros(coefficients.numel() + 1, dtype=torch.float64)
        sums = result[:-1].view(-1, coefficients.shape[-1])
        return result, sums[:, : self.n_features], result[-1]

    def cut(self, longest: int) -> Iterator[tuple[int, Self]]:
        """Views of whole tiles, each with the index of its first row."""
        length = max(1, longest // TILE) * TILE
        for start in range(0, len(self.weights), length):
            rows = slice(start, start + length)
            yield start, self._replace(columns=self.columns[:, rows], weights=self.weights[rows])

    def expanded(self, n_components: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """A few rows at a time: the index of the first, their F x B features and their weights."""
        first, second = self.factors
        for start, part in self.cut(WORKING_CELLS // (self.n_features + n_components)):
            features = part.columns.index_select(0, first)
            yield start, features.mul_(part.columns.index_select(0, second)), part.weights


def product(left: Tensor, right: Tensor) -> Tensor:
    """In full precision: where the user lets PyTorch shorten float32, it is given float64."""
    if left.dtype == torch.float32 and _shortens_float32(left.device.type):
        return (left.double() @ right.double()).float()
    return left @ right


def _shortens_float32(kind: str) -> bool:
    if torch.is_autocast_enabled(kind):
        return True
    library: Any = torch.backends.cuda if kind == "cuda" else torch.backends.mkldnn
    try:
        return library.matmul.fp32_precision not in ("ieee", "none")
    except AttributeError:  # An older PyTorch.
        return torch.get_float32_matmul_precision() != "highest"


def weighted_sums(responsibilities: Tensor, features: Tensor) -> Tensor:
    """K x F float64 sums from K x B responsibilities and F x B features, taken tile by tile."""
    if len(responsibilities) > TILE:  # The tiles' sums would then outgrow the features.
        return responsibilities.double() @ features.double().T
    left, right = (
        each.unflatten(1, (-1, TILE)).transpose(0, 1) for each in (responsibilities, features)
    )
    return product(left, right.mT).sum(dim=0, dtype=torch.float64)
