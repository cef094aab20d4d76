"""Each fitter's way to make the same calls. `fit` runs a fixed number of plain iterations."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.cases import DISCRETE, STRUCTURES, Case, in_form

Calls = dict[str, Callable[[], Any]]


def _estimator_calls(model: Any, X: Any, case: Case) -> Calls:
    return {
        "fit": lambda: model.fit(X),
        "predict": lambda: model.predict(X),
        "predict_proba": lambda: model.predict_proba(X),
        "score_samples": lambda: model.score_samples(X),
        "sample": lambda: model.sample(case.n_rows),
    }


def _ridge(case: Case) -> float:
    """Among hundreds of components some collapse, at which the peers would stop."""
    return 1e-6 * (case.n_components > 99)


def mean_score(calls: Calls) -> float:
    """The fitted model's log-likelihood per row."""
    return float(np.asarray(calls.get("judge", calls["score_samples"])()).mean(dtype=float))


def mixpipe(case: Case, rows: Any, start: dict[str, Any]) -> Calls:
    from mixpipe import Mixture
    from mixpipe.algorithms import EM, VBEM
    from mixpipe.families import Bernoulli, Gaussian, Mixed, StudentT

    size = case.n_columns
    family = {
        "vbem": Gaussian(beta0=1.0, m0=0, w0=1, nu0=size),
        "student_t": StudentT("diag", degrees_of_freedom=8),
        "missing": Gaussian("diag"),
        "missing full": Gaussian(),
        "bernoulli": Bernoulli(floor=1e-15),  # StepMix's floor.
        "mixed": Mixed({"categorical": [*range(size, 2 * size)]}, covariance="diag"),
    }.get(case.model) or (case.model if case.model in DISCRETE else Gaussian(case.model))
    textbook = {"max_iter": case.iterations, "tol": 0, "accelerate": False}
    algorithm = VBEM(alpha0=1, **textbook) if case.model == "vbem" else EM(**textbook)
    model = Mixture(case.n_components, family=family, algorithm=algorithm, init=start, search=False)
    return _estimator_calls(model, in_form(rows, case.form), case)


def scikit_learn(case: Case, rows: Any, start: dict[str, Any]) -> Calls | None:
    from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

    if case.model not in (*STRUCTURES, "vbem"):
        return None
    size, units = case.n_columns, start["covariances"]
    options = {"max_iter": case.iterations, "tol": 0, "reg_covar": _ridge(case)}
    model = GaussianMixture(
        case.n_components,
        covariance_type="full" if case.model == "vbem" else case.model,
        weights_init=start["weights"],
        means_init=start["means"],
        precisions_init={"tied": units[0], "spherical": units[:, 0]}.get(case.model, units),
        **options,
    )
    if case.model == "vbem":
        model.weights_, model.means_, model.precisions_cholesky_ = start.values()
        first = model

        class Started(BayesianGaussianMixture):  # It has no option for a given start.
            def _initialize_parameters(self, X: Any, *_: Any, **__: Any) -> None:
                self._initialize(X, first.predict_proba(X))

        model = Started(
            n_components=case.n_components,
            weight_concentration_prior_type="dirichlet_distribution",
            weight_concentration_prior=1,
            mean_precision_prior=1.0,
            mean_prior=np.zeros(size),
            covariance_prior=np.eye(size),
            degrees_of_freedom_prior=size,
            **options,
        )

        def judge() -> Any:  # Its own score is a bound, and not the density at its parameters.
            for name in ("weights_", "means_", "precisions_cholesky_"):
                setattr(point, name, getattr(model, name))
            return point.score_samples(rows)

        point = GaussianMixture(case.n_components)
        return _estimator_calls(model, rows, case) | {"judge": judge}
    return _estimator_calls(model, in_form(rows, case.form), case)


def gmmx(case: Case, rows: Any, start: dict[str, Any]) -> Calls | None:
    """Float32 only. It compiles for each shape of input, which the best of several calls omits."""
    os.environ.setdefault("PJRT_NPROC", str(max(4, os.cpu_count() or 1)))  # Or it can deadlock.
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    if case.model != "full" or case.n_columns > 99:  # No result, or 60 GB of memory.
        return None
    X, fitter = (
        in_form(rows, case.form),
        EMFitter(max_iter=case.iterations, tol=0, reg_covar=_ridge(case)),
    )
    first = fitted = GaussianMixtureModelJax.from_squeezed(**start, covariance_type="full")

    def fit() -> None:
        nonlocal fitted
        fitted = jax.block_until_ready(fitter.fit(np.asarray(X), first)).gmm

    return {
        "fit": fit,
        "predict": lambda: np.asarray(fitted.predict(np.asarray(X))),
        "predict_proba": lambda: np.asarray(fitted.predict_proba(np.asarray(X))),
        "score_samples": lambda: np.asarray(fitted.score_samples(np.asarray(X))),
        "sample": lambda: np.asarray(fitted.sample(jax.random.key(0), case.n_rows)),
    }


def stepmix(case: Case, rows: Any, start: dict[str, Any]) -> Calls | None:
    from stepmix import StepMix

    size = case.n_columns
    numeric = {"model": "gaussian_diag", "n_columns": size, "reg_covar": 0}
    measurement = {
        "bernoulli": "bernoulli",
        "categorical": "categorical",
        "missing": "gaussian_diag_nan",
        "mixed": {"a": numeric, "b": {"model": "categorical", "n_columns": size}},
    }.get(case.model)
    if not measurement:
        return None

    def begin(part: Any, prefix: str = "") -> None:
        if (chances := start.get(f"{prefix}probabilities")) is not None:
            part.parameters["pis"] = chances.reshape(case.n_components, -1)
        elif case.model == "missing":
            part.parameters |= {name: start[name] for name in ("means", "covariances")}
        else:
            part.means_, part.covariances_ = start["gaussian_means"], start["gaussian_covariances"]
            part.precisions_cholesky_ = part.covariances_

    class Started(StepMix):  # It has no option for a given start.
        def _initialize_parameters(self, X: Any, random_state: Any) -> None:
            super()._initialize_parameters(X[:300], random_state)
            self.weights_ = start["weights"]
            if case.model == "mixed":
                begin(self._mm.models["a"], "gaussian_")
                begin(self._mm.models["b"], "categorical_")
            else:
                begin(self._mm)

    options = {"max_iter": case.iterations, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0}
    model = Started(case.n_components, measurement=measurement, **options)
    rows = rows.astype(float, copy=False)
    calls = _estimator_calls(model, rows, case)  # It takes no sparse matrix.
    return calls | {"score_samples": lambda: model.score(rows)}  # It gives only their mean.


def pomegranate(case: Case, rows: Any, start: dict[str, Any]) -> Calls | None:
    """Its t is a product of one-column densities, so there only the times compare."""
    import torch
    from pomegranate import distributions as kinds
    from pomegranate.gmm import GeneralMixtureModel

    torch.set_default_dtype(torch.float64)
    X, unchecked = torch.from_numpy(rows), {"check_data": False}
    makers = {
        "poisson": lambda own: kinds.Poisson(own["rates"], **unchecked),
        "bernoulli": lambda own: kinds.Bernoulli(own["probabilities"], **unchecked),
        "categorical": lambda own: kinds.Categorical(own["probabilities"], **unchecked),
        "student_t": lambda own: kinds.StudentT(8, own["means"], own["covariances"], **unchecked),
        "diag": lambda own: kinds.Normal(own["means"], own["covariances"], "diag", **unchecked),
    }
    if case.model not in makers:
        return None
    X, model = X.long() if case.model == "categorical" else X, None

    def fit() -> None:
        nonlocal model
        each = range(case.n_components)
        own = ({name: torch.tensor(values[k]) for name, values in start.items()} for k in each)
        parts, weights = [*map(makers[case.model], own)], torch.tensor(start["weights"])
        model = GeneralMixtureModel(parts, weights, **unchecked)
        for _ in range(case.iterations):  # Its own loop stops if the likelihood falls.
            model.summarize(X)
            model.from_summaries()

    calls = {
        "fit": fit,
        "predict": lambda: model.predict(X),
        "predict_proba": lambda: model.predict_proba(X),
        "score_samples": lambda: model.log_probability(X),
    }
    return calls | ({} if case.model == "student_t" else {"sample": lambda: model.sample(len(X))})


PEERS = scikit_learn, gmmx, stepmix, pomegranate
