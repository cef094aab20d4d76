"""`Mixture`: the runner as a scikit-learn estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mixpipe.backends import CPU, Dask
from mixpipe.backends.dask.collections import by_chunks, is_collection
from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import decode_frame, fill_frame
from mixpipe.core.options import checked, signature
from mixpipe.core.types import Array, Count
from mixpipe.inputs import note_columns, read_data, read_rows
from mixpipe.model import Model
from mixpipe.online import absorb, require_online
from mixpipe.plan import Plan
from mixpipe.posterior.variational import intervals
from mixpipe.results import Fit, Progress
from mixpipe.runner import fit
from mixpipe.store.hdf5 import read_tree, write_tree
from mixpipe.store.models import fit_from_tree, fit_to_tree, plan_from_json, plan_to_json
from mixpipe.store.record import Record, sample_for_figures
from mixpipe.store.trace import Trace, locate


class Mixture(DensityMixin, BaseEstimator):
    """A mixture model of any family, fitted by any algorithm.

    Parameters
    ----------
    n_components : a number, or "auto" to choose it. Those that end up holding no row are dropped.
    family, algorithm, backend : a plugin's name, or an instance with options of its own.
    init : "auto", "kmeans", "random", "uniform", a label for each row, or a dict of parameters.
    search : whether to race several starts, then try split, merge and delete moves.
    criterion : "bic", "icl", "aic" or "held_out", by which EM chooses among models.
    max_components : the most that "auto" tries.
    bootstrap : how many refits give EM's intervals; 0 for none.
    random_state : seeds the start and `sample`.

    Attributes
    ----------
    weights_ : with the family's parameters, such as `means_`, `covariances_` or `probabilities_`.
    n_components_, n_parameters_, n_iter_, converged_, family_, warnings_
    log_likelihood_ : the total over the training rows, at the returned parameters.
    selection_ : the models that were compared, as a dict of columns; None if there was one.
    posterior_, draws_ : intervals, as a dict of columns; the draws behind them.
    history_ : the objective at the start and after each iteration.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        family: Any = "auto",
        algorithm: Any = "em",
        init: Any = "auto",
        search: bool = True,
        criterion: str = "bic",
        max_components: int = 100,
        bootstrap: int = 0,
        backend: Any = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.algorithm = algorithm
        self.init = init
        self.search = search
        self.criterion = criterion
        self.max_components = max_components
        self.bootstrap = bootstrap
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, data frame or sparse matrix. A row of weight w counts as w rows.

        X may also be a Dask collection, a PyTorch tensor, or the `Data` that a dataset loads.
        """
        plan, history, record = _placed(self._plan(), X), [], Record()

        def watch(progress: Progress) -> None:
            history.append(progress.objective)
            record(progress)

        with read_data(self, X, sample_weight, plan.backend, None) as data:
            result, sample = fit(data, plan, watch), sample_for_figures(data)
        self._adopt(plan, result, np.array(history))
        assert record.latest
        course = record.to_tree() | {"status": result.status, "n_rows": data.n_rows}
        sample = replace(sample, rows=sample.rows.copy())
        self._trace: Trace | None = Trace.of(course, result, sample, record.latest.checkpoint.moves)
        for message in result.warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The first call is `fit`, and each later one a single update."""
        fitted = hasattr(self, "weights_")
        plan = _placed(self._fitted_plan if fitted else self._plan(), X)
        require_online(plan)
        if not fitted:
            return self.fit(X, sample_weight=sample_weight)
        with read_data(self, X, sample_weight, plan.backend, self.family_) as data:
            result = absorb(self._fit, data, plan)
        self._adopt(plan, result, np.append(self.history_, result.objective))
        self._trace = None
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        return self._apply(Model.labels, X)

    def predict_proba(self, X: Any) -> Array:
        """Each component's responsibility for each row."""
        return self._apply(Model.responsibilities, X)

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row."""
        return self._apply(Model.log_density, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        log_likelihood, n_rows = self._total(X, sample_weight)
        return log_likelihood / n_rows

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; smaller is better."""
        return self._fitted().model.bic(*self._total(X, sample_weight))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion; smaller is better."""
        return self._fitted().model.aic(self._total(X, sample_weight)[0])

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Rows drawn from the model, as a data frame if some are text, and each one's component."""
        model, rng = self._fitted().model, np.random.default_rng(self._seed())
        rows, labels = model.sample(checked("n_samples", n_samples, Count), rng)
        levels = self.family_.levels
        return decode_frame(rows, self.family_.columns, levels) if levels else rows, labels

    def impute(self, X: Any) -> Any:
        """A copy of X with each missing cell at its expectation; a category, at its likeliest."""
        if is_collection(X):
            raise MixpipeError("To impute a Dask collection, map `impute` over its partitions.")
        rows = self._apply(Model.impute, X)
        if not (hasattr(X, "iloc") or self.family_.levels):
            return rows
        import pandas as pd

        return fill_frame(
            pd.DataFrame(X), decode_frame(rows, self.family_.columns, self.family_.levels)
        )

    @property
    def posterior_(self) -> dict[str, Array] | None:
        return intervals(self._fitted(), self._fitted_plan)

    def plot(self, *names: str) -> Any:
        """The figures of a run, all that suit or those named, as a dict that a notebook shows."""
        from mixpipe.viz.gallery import Gallery

        posterior = self.posterior_
        if self._trace is None:
            raise MixpipeError(
                "Figures need rows of the data, which `save` and `partial_fit` leave out. "
                "Fit it again, or load a run's folder."
            )
        return Gallery.of(replace(self._trace, posterior=posterior), names)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "weights_"):
            return super()._repr_mimebundle_(**options)
        from mixpipe.report import summary_html

        facts = {
            "log-likelihood": self.log_likelihood_,
            "parameters": self.n_parameters_,
            "iterations": self.n_iter_,
        }
        page = summary_html(self._fit.model, facts | {"status": self._fit.status}, self.warnings_)
        return {"text/plain": repr(self), "text/html": page}

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def __getstate__(self) -> dict[str, Any]:
        """A copy that is passed on carries none of the data's rows."""
        state = super().__getstate__()
        return state | {"_trace": None} if "_trace" in state else state

    def save(self, path: str | Path) -> None:
        """Write the fitted model as HDF5."""
        tree = {
            "model": fit_to_tree(self._fitted()),
            "plan": plan_to_json(self._fitted_plan),
            "history": {"objective": self.history_},
            "named_columns": hasattr(self, "feature_names_in_"),
        }
        write_tree(Path(path), tree)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A model from `save`, or from a run's folder."""
        tree = read_tree(locate(path))
        plan, result = plan_from_json(tree["plan"]), fit_from_tree(tree["model"])
        settings = {name: value for name, value in vars(plan).items() if name != "seed"}
        loaded = cls(**settings, random_state=plan.seed)
        loaded._adopt(plan, result, tree["history"]["objective"])
        loaded._trace = Trace.from_tree(tree) if "sample" in tree else None
        loaded.n_features_in_ = len(result.model.family.columns)
        if tree.get("named_columns"):
            loaded.feature_names_in_ = np.array(result.model.family.columns, dtype=object)
        return loaded

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.family != "auto"  # Which takes only some sparse matrices.
        # scikit-learn's checks read this of anything that has `predict_proba`.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _plan(self) -> Plan:
        settings = {name: getattr(self, name) for name in signature(Plan) if name != "seed"}
        for kind in settings.keys() & registry.KINDS:
            if isinstance(settings[kind], str):
                settings[kind] = registry.create(kind, settings[kind])
        return Plan(**settings, seed=self._seed())

    def _seed(self) -> Any:
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31))
        return self.random_state

    def _apply(self, method: Callable[[Model, Any], Array], X: Any) -> Array:
        """A result for each row; for a Dask collection, as a lazy Dask array."""
        model = self._fitted().model
        if not is_collection(X):
            return method(model, read_rows(self, X, self.family_)[0])
        note_columns(self, X, self.family_)
        like = method(model, model.sample(1, np.random.default_rng(0))[0])[:0]
        return by_chunks(lambda chunk: self._apply(method, chunk), X, like)

    def _total(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        model, backend = self._fitted().model, _placed(self._fitted_plan, X).backend
        model = replace(model, backend=backend) if is_collection(X) else model
        with read_data(self, X, sample_weight, backend, self.family_) as data:
            return model.log_likelihood(data), data.total_weight

    def _fitted(self) -> Fit:
        if not hasattr(self, "weights_"):
            check_is_fitted(self, "weights_")
        return self._fit

    def _adopt(self, plan: Plan, result: Fit, history: Array) -> None:
        for name in self._fit.model.parameters if hasattr(self, "_fit") else ():
            delattr(self, f"{name}_")  # The last fit may have been of another family.
        self._fit: Fit = result
        self._fitted_plan = plan
        for name, values in result.model.parameters.items():
            setattr(self, f"{name}_", values)
        self.family_ = result.model.family
        self.n_components_ = result.model.n_components
        self.n_parameters_ = result.model.n_parameters
        self.log_likelihood_ = result.log_likelihood
        self.n_iter_ = result.n_iter
        self.converged_ = result.converged
        self.warnings_ = result.warnings
        self.draws_ = result.draws
        self.selection_ = result.selection
        self.history_ = history


def _placed(plan: Plan, X: Any) -> Plan:
    """A Dask collection's cores are those of its cluster."""
    return replace(plan, backend=Dask()) if is_collection(X) and type(plan.backend) is CPU else plan
