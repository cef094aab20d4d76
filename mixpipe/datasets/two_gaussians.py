"""A fixed table of two overlapping Gaussians, whose posterior has been published."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.registry import register


@register("dataset", "two_gaussians")
@dataclass
class TwoGaussians:
    """300 fixed rows from two overlapping Gaussians, labelled by source."""

    def load(self) -> Data:
        with (files("mixpipe.datasets") / "two_gaussians.csv").open(encoding="utf-8") as file:
            table = np.loadtxt(file, delimiter=",", skiprows=1)
        truth = {
            "weights": np.array([0.6, 0.4]),
            "means": np.array([[2.0, 3.0], [4.0, 5.0]]),
            "covariances": np.linalg.inv([[[2, 0.2], [0.2, 1]], [[1.5, 0.4], [0.4, 2]]]),
        }
        sources = table[:, 2].astype(int) - 1  # The file counts from 1, and `truth` from 0.
        return Data(table[:, :2].copy(), ("x1", "x2"), labels=sources, truth=truth)
