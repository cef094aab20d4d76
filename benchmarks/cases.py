"""The models, sizes and forms of input that fitters are timed on."""

from typing import Any, NamedTuple

import numpy as np

SIZES = 300, 30_000, 3_000_000
STRUCTURES = "full", "tied", "diag", "spherical"
MCLUST_ONLY = "EII", "EEI", "VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV"
DISCRETE = "bernoulli", "categorical", "poisson", "mixed"
N_LEVELS = 4


class Case(NamedTuple):
    model: str
    n_rows: int
    n_columns: int = 6
    n_components: int = 5
    form: str = "float64"
    n_iterations: int | None = None

    def __str__(self) -> str:
        form = "" if self.form == "float64" else f", {self.form}"
        return f"{self.model} {self.n_rows:,} x {self.n_columns}, K={self.n_components}{form}"

    @property
    def iterations(self) -> int:
        if self.n_iterations:
            return self.n_iterations
        size = self.n_rows * self.n_columns * self.n_components
        return 20 if size < 1e7 and self.n_rows < 1e6 else 5


def _cases(n_rows: int) -> list[Case]:
    models = [*STRUCTURES, "vbem", "student_t", "missing", *DISCRETE]
    cases = [Case(model, n_rows) for model in models]
    cases += [Case("full", n_rows, form=form) for form in ("float32", "Fortran", "frame")]
    cases += [Case("full", n_rows, 1), Case("full", n_rows, 3, 2)]
    if n_rows <= 30_000:  # Beyond, the peers take minutes or more memory than there is.
        cases += [Case(model, n_rows) for model in MCLUST_ONLY]
        cases += [Case("diag", n_rows, 500), Case("bernoulli", n_rows, 500, form="sparse")]
    if n_rows == 30_000:
        cases += [Case(model, n_rows, 500, 3) for model in ("full", "tied", "spherical")]
        cases += [Case(model, n_rows, 4, 500) for model in ("full", "diag")]
        cases += [Case("tied", n_rows, 40, 20)]
    return cases


CASES = [case for n_rows in SIZES for case in _cases(n_rows)]


def overlapping(case: Case) -> tuple[np.ndarray, dict[str, Any]]:
    """Centres N(0, 16 / D) and spreads from 0.7 to 1.3; the start is the centres, jittered."""
    rng, (n_rows, size, count) = np.random.default_rng(1), case[1:4]
    centres = rng.normal(0, np.sqrt(16 / size), (count, size))
    spreads = rng.uniform(0.7, 1.3, count)
    rows = rng.normal(size=(n_rows, size))
    for part in np.array_split(rows, 100):  # In place, so that making it sets no memory peak.
        labels = rng.integers(count, size=len(part))
        part[:] = centres[labels] + spreads[labels, None] * part
    diagonal = case.model in ("diag", "spherical", "student_t", "missing") or case.model[-1] == "I"
    return rows, {
        "weights": np.full(count, 1 / count),
        "means": centres + rng.normal(0, np.sqrt(8 / size), centres.shape),
        "covariances": np.stack([np.ones(size) if diagonal else np.eye(size)] * count),
    }


def draw(case: Case) -> tuple[np.ndarray, dict[str, Any]]:
    """Overlapping clusters as float64, and parameters near theirs to start from."""
    n_rows, size, count = case[1:4]
    rng, weights = np.random.default_rng(2), {"weights": np.full(count, 1 / count)}
    if case.model not in DISCRETE:
        rows, start = overlapping(case)
        if case.model.startswith("missing"):
            rows[rng.random(rows.shape) < 0.1] = np.nan
        return rows, start
    labels = rng.integers(count, size=n_rows)
    if case.model == "bernoulli":
        chances = rng.beta(1, 19 if case.form == "sparse" else 1, (count, size))
        rows = rng.random((n_rows, size)) < chances[labels]
        return rows.astype(float), weights | {"probabilities": 0.8 * chances + 0.02}
    if case.model == "poisson":
        rates = rng.gamma(3, 2, (count, size))
        return rng.poisson(rates[labels]).astype(float), weights | {"rates": 0.8 * rates + 1}
    chances = rng.dirichlet(np.ones(N_LEVELS), (count, size))
    bounds = chances.cumsum(axis=2)[labels, :, :-1]
    levels = (rng.random((n_rows, size, 1)) > bounds).sum(axis=2).astype(float)
    if case.model == "categorical":
        return levels, weights | {"probabilities": 0.8 * chances + 0.2 / N_LEVELS}
    means = rng.normal(0, 1.5, (count, size))
    return np.hstack([means[labels] + rng.normal(size=levels.shape), levels]), weights | {
        "gaussian_means": 0.8 * means,
        "gaussian_covariances": np.ones(means.shape),
        "categorical_probabilities": 0.8 * chances + 0.2 / N_LEVELS,
    }


def in_form(rows: np.ndarray, form: str) -> Any:
    import pandas as pd
    from scipy.sparse import csr_array

    if form == "frame":
        return pd.DataFrame({f"column {index}": cells for index, cells in enumerate(rows.T)})
    convert = {"float32": np.float32, "Fortran": np.asfortranarray, "sparse": csr_array}
    return convert.get(form, np.asarray)(rows)
