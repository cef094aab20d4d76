"""Points on a ring, which no small mixture of Gaussians fits exactly."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.registry import register
from mixpipe.core.types import Count, Whole


@register("dataset", "ring")
@dataclass
class Ring:
    """Points at radius 0.1 to 0.3 about the centre of the unit square."""

    n_samples: Count = 1000
    seed: Whole = 0

    def load(self) -> Data:
        generator = np.random.default_rng(self.seed)
        radius = generator.uniform(0.1, 0.3, (self.n_samples, 1))
        angle = generator.uniform(0, 2 * np.pi, self.n_samples)
        rows = 0.5 + radius * np.column_stack([np.cos(angle), np.sin(angle)])
        return Data(rows, ("x", "y"), extent=np.array([[0.0, 1.0], [0.0, 1.0]]))
