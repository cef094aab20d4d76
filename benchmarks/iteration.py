"""Textbook iterations: whole `fit` calls from the same start, divided by their iterations."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.table import Table

from benchmarks.isolation import isolated


class Workload(NamedTuple):
    n_rows: int
    n_columns: int
    n_components: int
    kind: str
    required: float
    """The ratio to the first of its peers."""
    iterations: int = 20

    def __str__(self) -> str:
        return f"{self.n_rows:,} x {self.n_columns}, {self.n_components} {self.kind}"


WORKLOADS = [
    Workload(1_000_000, 2, 8, "full", 35),
    Workload(200_000, 16, 16, "full", 12),
    Workload(50_000, 64, 32, "full", 4),
    Workload(200_000, 64, 64, "diag", 4),
    Workload(200_000, 8, 20, "full VBEM", 20),
    Workload(60_000, 784, 10, "Bernoulli", 10),
    Workload(300, 2, 3, "full", 4, iterations=100),
]


def overlapping(work: Workload) -> tuple[Any, dict[str, Any]]:
    """Centres N(0, 16 / D) and spreads from 0.7 to 1.3; the start is the centres, jittered."""
    rng = np.random.default_rng(1)
    n_rows, size, n_components = work[:3]
    centres = rng.normal(0, np.sqrt(16 / size), (n_components, size))
    spreads = rng.uniform(0.7, 1.3, n_components)
    rows = rng.normal(size=(n_rows, size))
    for part in np.array_split(rows, 100):  # In place, so that making it sets no memory peak.
        labels = rng.integers(n_components, size=len(part))
        part[:] = centres[labels] + spreads[labels, None] * part
    unit = np.ones(size) if work.kind == "diag" else np.eye(size)
    return rows, {
        "weights": np.full(n_components, 1 / n_components),
        "means": centres + rng.normal(0, np.sqrt(8 / size), centres.shape),
        "covariances": np.stack([unit] * n_components),
    }


def digits(work: Workload, data: Path) -> tuple[Any, dict[str, Any]]:
    from mixpipe.core.registry import create

    rows = (
        create("dataset", "mnist", {"root": str(data / "mnist"), "n_samples": work.n_rows})
        .load()
        .rows
    )
    shape = (work.n_components, work.n_columns)
    return rows, {
        "weights": np.full(work.n_components, 1 / work.n_components),
        "probabilities": np.random.default_rng(1).uniform(0.25, 0.75, shape),
    }


def vbem_prior(work: Workload) -> dict[str, Any]:
    size = work.n_columns
    return {"beta0": 1.0, "m0": np.zeros(size), "w0": np.eye(size), "nu0": size}


def mixpipe(work: Workload, data: Path) -> Any:
    from mixpipe import Mixture
    from mixpipe.algorithms import EM, VBEM
    from mixpipe.families import Bernoulli, Gaussian

    textbook = {"max_iter": work.iterations, "tol": 0, "accelerate": False}
    rows, start = digits(work, data) if work.kind == "Bernoulli" else overlapping(work)
    if work.kind == "Bernoulli":
        family, algorithm = Bernoulli(floor=1e-15), EM(**textbook)  # StepMix's floor.
    elif work.kind == "full VBEM":
        family, algorithm = Gaussian(**vbem_prior(work)), VBEM(alpha0=1, **textbook)
    else:
        family, algorithm = Gaussian(work.kind), EM(**textbook)
    model = Mixture(work.n_components, family=family, algorithm=algorithm, init=start, search=False)
    return lambda: model.fit(rows), lambda fitted: fitted.log_likelihood_ / len(rows)


def scikit_learn(work: Workload, data: Path) -> Any:
    from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

    rows, start = overlapping(work)
    options = {"max_iter": work.iterations, "tol": 0, "reg_covar": 0}
    if work.kind != "full VBEM":
        model = GaussianMixture(
            work.n_components,
            covariance_type=work.kind,
            weights_init=start["weights"],
            means_init=start["means"],
            precisions_init=start["covariances"],
            **options,
        )
        return lambda: model.fit(rows), lambda fitted: fitted.score(rows)

    def mixture(parameters: dict[str, Any]) -> Any:
        point = GaussianMixture(work.n_components)
        point.weights_, point.means_ = parameters["weights"], parameters["means"]
        point.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(parameters["covariances"]))
        return point

    class Started(BayesianGaussianMixture):  # It has no option for a given start.
        def _initialize_parameters(self, X: Any, *_: Any, **__: Any) -> None:
            self._initialize(X, mixture(start).predict_proba(X))

    prior = vbem_prior(work)
    model = Started(
        n_components=work.n_components,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1,
        mean_precision_prior=prior["beta0"],
        mean_prior=prior["m0"],
        covariance_prior=prior["w0"],
        degrees_of_freedom_prior=prior["nu0"],
        **options,
    )
    return (
        lambda: model.fit(rows),
        lambda fitted: mixture({name: getattr(fitted, f"{name}_") for name in start}).score(rows),
    )


def gmmx(work: Workload, data: Path) -> Any:
    # With only two threads in its pool, JAX can deadlock.
    os.environ.setdefault("PJRT_NPROC", str(max(4, os.cpu_count() or 1)))
    from gmmx import EMFitter, GaussianMixtureModelJax

    rows, start = overlapping(work)
    single = rows.astype(np.float32)
    model = GaussianMixtureModelJax.from_squeezed(**start, covariance_type=work.kind)
    fitter = EMFitter(max_iter=work.iterations, tol=0, reg_covar=0)

    def call() -> Any:
        result = fitter.fit(single, model)
        result.gmm.means.block_until_ready()
        return result

    return call, lambda result: float(np.mean(result.gmm.score_samples(single), dtype=float))


def stepmix(work: Workload, data: Path) -> Any:
    from stepmix import StepMix

    rows, start = digits(work, data)
    rows = rows.astype(float)

    class Started(StepMix):  # It has no option for a given start.
        def _initialize_parameters(self, X: Any, random_state: Any) -> None:
            super()._initialize_parameters(X[:100], random_state)
            self.weights_ = start["weights"]
            self._mm.parameters["pis"] = start["probabilities"]

    options = {"max_iter": work.iterations, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0}
    model = Started(work.n_components, measurement="bernoulli", **options)
    return lambda: model.fit(rows), lambda fitted: fitted.score(rows)


def peers(work: Workload) -> list[Any]:
    return {"Bernoulli": [stepmix], "full": [scikit_learn, gmmx]}.get(work.kind, [scikit_learn])


def run(data: Path | None) -> tuple[Table, bool]:
    table, passed = Table(title="One textbook iteration"), True
    for heading in ("workload", "fitter", "ms", "ratio", "required", "peak MB", "gap per row"):
        table.add_column(heading, justify="left" if len(table.columns) < 2 else "right")
    for work in WORKLOADS:
        if work.kind == "Bernoulli" and data is None:
            table.add_row(str(work), "skipped: give --data", end_section=True)
            continue
        ours = isolated(mixpipe, work, data)
        assert not isinstance(ours, str), ours
        each = 1000 / work.iterations
        table.add_row(
            str(work), "mixpipe", f"{ours.seconds * each:.3g}", "", "", f"{ours.peak_megabytes:.0f}"
        )
        for rank, peer in enumerate(peers(work)):
            name, theirs = peer.__name__.replace("_", "-"), isolated(peer, work, data)
            if isinstance(theirs, str):
                table.add_row("", f"{name}: {theirs}")
                continue
            ratio = theirs.seconds / ours.seconds
            required = work.required if rank == 0 else 2 if work.n_rows >= 30_000 else 0
            gap = abs(theirs.result - ours.result)
            agrees = gap < (1e-3 if peer is gmmx else 1e-8) * abs(ours.result)  # gmmx is float32.
            passed &= ratio >= required and agrees
            table.add_row(
                "",
                name,
                f"{theirs.seconds * each:.3g}",
                f"{ratio:.1f}x",
                (f"{required:g}x" if required else "") + ("" if ratio >= required else " MISSED"),
                f"{theirs.peak_megabytes:.0f}",
                f"{gap:.0e}" + ("" if agrees else " DIFFERS"),
            )
        table.add_section()
    return table, passed
