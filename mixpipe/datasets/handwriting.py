"""What the datasets of handwritten digits share: choosing images and binarising them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Count

Digit = Annotated[int, Meta(ge=0, le=9)]


@dataclass
class Handwriting(ABC):
    """The first `n_samples` images of `digits`; a pixel is 1 where grey / 255 > `threshold`."""

    n_samples: Count | None = None
    digits: Annotated[list[Digit], Meta(min_length=1)] | None = None
    threshold: Annotated[float, Meta(ge=0, lt=1)] = 0.5

    @abstractmethod
    def read(self) -> tuple[Array, Array]:
        """Every image (N x height x width, uint8) and its digit."""

    def load(self) -> Data:
        images, labels = self.read()
        wanted = np.isin(labels, labels if self.digits is None else self.digits)
        chosen = np.flatnonzero(wanted)[: self.n_samples]
        if not chosen.size:
            raise MixpipeError(f"There are no images of dataset.digits={self.digits}.")
        originals = images[chosen].reshape(len(chosen), -1)
        return Data(
            (originals > int(255 * self.threshold)).view(np.uint8),
            tuple(f"pixel_{index}" for index in range(originals.shape[1])),
            labels=labels[chosen].astype(np.int64),
            image_shape=images.shape[1:],
            originals=originals,
        )
