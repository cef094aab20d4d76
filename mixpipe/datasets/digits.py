"""The small handwritten digits that ship with scikit-learn."""

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.datasets.handwriting import Handwriting


@register("dataset", "digits")
class Digits(Handwriting):
    """scikit-learn's 1,797 binarised 8 x 8 digits; needs no download."""

    def read(self) -> tuple[Array, Array]:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return (digits.images * (255 / 16)).astype(np.uint8), digits.target
