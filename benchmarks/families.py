"""The other families beside their peers, and the price of missing cells."""

from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from benchmarks.isolation import isolated

N_ROWS, N_COLUMNS, N_COMPONENTS, N_ITERATIONS = 200_000, 8, 8, 20


def draw(kind: str) -> tuple[Any, Any]:
    """The rows, and a start: their true labels, of which a third are scrambled."""
    rng, shape = np.random.default_rng(1), (N_COMPONENTS, N_COLUMNS)
    labels = rng.integers(N_COMPONENTS, size=N_ROWS)
    numbers = rng.normal(0, 1.4, shape)[labels] + rng.standard_t(8, (N_ROWS, N_COLUMNS))
    bounds = rng.dirichlet(np.ones(4), shape).cumsum(axis=2)[labels, :, :3]
    levels = (rng.random((N_ROWS, N_COLUMNS, 1)) > bounds).sum(axis=2).astype(float)
    rows = {
        "categorical": levels,
        "mixed": np.hstack([numbers, levels]),
        "poisson": rng.poisson(rng.gamma(3, 2, shape)[labels]).astype(float),
        "missing": np.where(rng.random(numbers.shape) < 0.1, np.nan, numbers),
    }.get(kind, numbers)
    return rows, np.where(rng.random(N_ROWS) < 1 / 3, rng.permutation(labels), labels)


def mixpipe(kind: str) -> Any:
    from mixpipe import Mixture
    from mixpipe.algorithms import EM
    from mixpipe.families import Mixed, StudentT

    rows, start = draw(kind)
    family = {
        "mixed": Mixed({"categorical": [*range(N_COLUMNS, 2 * N_COLUMNS)]}, covariance="diag"),
        "student_t": StudentT("diag", degrees_of_freedom=8),
        "missing": "gaussian",
    }.get(kind, kind)
    algorithm = EM(max_iter=N_ITERATIONS, tol=0, accelerate=False)
    model = Mixture(family=family, algorithm=algorithm, init=start, search=False)
    return lambda: model.fit(rows), lambda fitted: fitted.log_likelihood_ / N_ROWS


def complete_rows(kind: str) -> Any:
    return mixpipe("gaussian")


def stepmix(kind: str) -> Any:
    from stepmix import StepMix

    rows, start = draw(kind)
    categorical = {"model": "categorical", "n_columns": N_COLUMNS}
    numeric = {"model": "gaussian_diag", "n_columns": N_COLUMNS, "reg_covar": 0}
    measurement = {"a": numeric, "b": categorical} if kind == "mixed" else "categorical"

    class Started(StepMix):  # It has no option for a given start.
        def _initialize_parameters(self, X: Any, random_state: Any) -> None:
            super()._initialize_parameters(X[:1000], random_state)
            shares = np.eye(N_COMPONENTS)[start]
            self.weights_ = shares.mean(axis=0)
            self._mm.m_step(X, shares)

    options = {"max_iter": N_ITERATIONS, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0}
    model = Started(N_COMPONENTS, measurement=measurement, **options)
    return lambda: model.fit(rows), lambda fitted: fitted.score(rows)


def pomegranate(kind: str) -> Any:
    import torch
    from pomegranate.distributions import Poisson, StudentT
    from pomegranate.gmm import GeneralMixtureModel

    rows, start = map(torch.from_numpy, draw(kind))
    groups = [rows[start == k] for k in range(N_COMPONENTS)]

    def component(own: Any) -> Any:
        if kind == "poisson":
            return Poisson(own.mean(0), check_data=False)
        return StudentT(8, own.mean(0), own.var(0), check_data=False)

    def call() -> Any:
        weights = torch.bincount(start).double() / N_ROWS
        options = {"max_iter": N_ITERATIONS, "tol": 0, "check_data": False}
        model = GeneralMixtureModel([*map(component, groups)], weights, **options)
        for _ in range(N_ITERATIONS):  # Its own loop stops if the likelihood falls.
            model.summarize(rows)
            model.from_summaries()
        return model

    return call, lambda model: float(model.log_probability(rows).mean())


# The peer, the required ratio, and whether it fits the same model by the same updates.
WORKLOADS = {
    "categorical": (stepmix, 10, True),
    "mixed": (stepmix, 10, True),
    "poisson": (pomegranate, 5, True),
    "student_t": (pomegranate, 5, False),
    "missing": (complete_rows, 1 / 5, False),
}


def run(data: Path | None) -> tuple[Table, bool]:
    headings = "family", "ms", "peer", "peer's", "ratio", "required", "gap per row"
    title = f"One iteration at {N_ROWS:,} x {N_COLUMNS}, K = {N_COMPONENTS}"
    table, passed, each = Table(*headings, title=title), True, 1000 / N_ITERATIONS
    for kind, (peer, required, same) in WORKLOADS.items():
        ours, theirs = isolated(mixpipe, kind), isolated(peer, kind)
        assert not isinstance(ours, str), ours
        line = kind, f"{ours.seconds * each:.3g}", peer.__name__.replace("_", " ")
        if isinstance(theirs, str):
            table.add_row(*line, theirs)
            continue
        ratio, gap = theirs.seconds / ours.seconds, abs(theirs.result - ours.result)
        met = ratio >= required and (gap < 1e-6 or not same)
        verdict = f"{required:g}x" + ("" if met else " MISSED")
        table.add_row(
            *line, f"{theirs.seconds * each:.3g}", f"{ratio:.3g}x", verdict, f"{gap:.0e}" * same
        )
        passed &= met
    return table, passed
