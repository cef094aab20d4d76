"""Each column's map to a scale on which a component is Gaussian. It rises strictly, over all the
real numbers, so the density stays exact.

First comes a modulus transformation (John and Draper 1980), which is a power or a logarithm of the
distance from an origin. Then the numbers that round to a much-used value are spread over a wider
interval, as a censored value's are.
"""

from typing import NamedTuple

import numpy as np

from mixpipe.core.types import Array, Parameters


def modulus(offsets: Array, power: Array | float, shift: Array | float) -> tuple[Array, Array]:
    """The transformed offsets, and the logarithm of the slope. At the origin the slope is 1."""
    logs = np.log1p(np.abs(offsets) / shift)
    sizes = np.where(power == 0, logs, np.expm1(power * logs) / np.where(power == 0, 1, power))
    return np.copysign(sizes * shift, offsets), (power - 1) * logs


def _from_modulus(values: Array, power: Array, shift: Array) -> Array:
    sizes = np.abs(values) / shift
    logs = np.where(power == 0, sizes, np.log1p(power * sizes) / np.where(power == 0, 1, power))
    return np.copysign(np.expm1(np.minimum(logs, 150)) * shift, values)


class Warp(NamedTuple):
    """Each field has a line for each column. Cells have the columns on their last axis."""

    origin: Array
    power: Array
    """1 leaves a column as it is, and 0 takes logarithms."""
    shift: Array
    step: Array
    ties: Array
    """The much-used values, ascending and padded with NaN."""
    widths: Array
    """How much each one's interval is widened."""

    @classmethod
    def of(cls, facts: Parameters) -> "Warp":
        return cls(*(facts[name] for name in cls._fields))

    def at(self, columns: Array) -> "Warp":
        return Warp(*(values[columns] for values in self))

    @property
    def changed(self) -> Array:
        """The columns that it does not leave as they are."""
        return np.flatnonzero((self.power != 1) | (self.widths > 0).any(axis=1))

    def _intervals(self) -> tuple[Array, Array, Array]:
        """Where each tie's interval begins, its length, and what is added: all ties x columns."""
        centres, log_slopes = modulus(
            np.nan_to_num(self.ties.T) - self.origin, self.power, self.shift
        )
        lengths = np.exp(log_slopes) * self.step
        return centres - lengths / 2, lengths, np.nan_to_num(self.widths.T)

    def forward(self, cells: Array) -> tuple[Array, Array]:
        """The latent values, and the logarithm of the slope at each."""
        values, log_slopes = modulus(cells - self.origin, self.power, self.shift)
        latent = values.copy()
        for start, length, width in zip(*self._intervals(), strict=True):
            passed = (values - start) / length
            latent += width * passed.clip(0, 1)
            log_slopes += np.log1p(width / length) * ((passed > 0) & (passed < 1))
        return latent, log_slopes

    def inverse(self, latent: Array) -> Array:
        values, (starts, lengths, widths) = latent.copy(), self._intervals()
        starts = starts + widths.cumsum(axis=0) - widths
        for start, length, width in zip(starts, lengths, widths, strict=True):
            values -= width * ((latent - start) / (length + width)).clip(0, 1)
        return self.origin + _from_modulus(values, self.power, self.shift)
