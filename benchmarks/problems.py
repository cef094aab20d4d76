"""Many clusters with uneven weights and shapes: easy to draw, and hard to fit."""

from typing import Any

import numpy as np

SHAPES = {"25 clusters in 2-D": (25, 2, 20.0), "12 clusters in 8-D": (12, 8, 4.0)}


def many_clusters(name: str, seed: int, n_rows: int = 4000) -> tuple[Any, dict[str, Any]]:
    """The rows, and the parameters that made them."""
    (n_components, size, reach), rng = SHAPES[name], np.random.default_rng(seed)
    weights = 0.9 * rng.dirichlet(np.full(n_components, 2)) + 0.1 / n_components
    means = rng.uniform(-reach, reach, (n_components, size))
    axes = np.linalg.qr(rng.normal(size=(n_components, size, size)))[0]
    roots = axes * np.exp(rng.uniform(np.log(0.3), np.log(1.6), (n_components, 1, size)))
    labels = rng.choice(n_components, n_rows, p=weights)
    rows = means[labels] + np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(n_rows, size)))
    return rows, {"weights": weights, "means": means, "covariances": roots @ roots.mT}
