"""`Mixture`: the runner as a scikit-learn estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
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
from mixpipe.core.family import Family
from mixpipe.core.frames import decode_frame
from mixpipe.core.interchange import as_pandas
from mixpipe.core.options import checked, signature
from mixpipe.core.types import Array, Count
from mixpipe.core.views import read_only
from mixpipe.inputs import imputed, note_columns, read_data, read_rows
from mixpipe.model import Model
from mixpipe.online import absorb, require_online
from mixpipe.plan import Plan
from mixpipe.posterior.variational import intervals
from mixpipe.results import Fit, Progress
from mixpipe.runner import fit
from mixpipe.store.record import Record, sample_for_figures
from mixpipe.store.saved import Saved, read_model, write_model
from mixpipe.store.trace import Trace

_COLUMNS = ("n_features_in_", "feature_names_in_")
_OWN = (
    *_COLUMNS,
    *("weights_", "family_", "n_components_", "n_parameters_", "log_likelihood_", "n_iter_"),
    *("converged_", "warnings_", "draws_", "selection_", "history_"),
)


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

    Arrays are read-only. Assigning a parameter, as in `model.means_ = ...`, changes the model.
    """

    _fit: Fit
    _fitted_plan: Plan
    _trace: Trace | None
    family_: Family
    history_: Array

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

        reader = Mixture()  # It notes the columns, so that a failure leaves this model whole.
        with read_data(reader, X, sample_weight, plan.backend, None) as data:
            result, sample = fit(data, plan, watch), sample_for_figures(data)
        assert record.latest
        course = record.to_tree() | {"status": result.status, "n_rows": data.n_rows}
        sample = replace(sample, rows=sample.rows.copy())
        trace = Trace.of(course, result, sample, record.latest.checkpoint.moves)
        for message in result.warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        named = hasattr(reader, "feature_names_in_")
        return self._adopt(Saved(result, plan, np.array(history), named), trace)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The first call is `fit`, and each later one a single update."""
        fitted = hasattr(self, "weights_")
        plan = _placed(self._fitted_plan if fitted else self._plan(), X)
        require_online(plan)
        if not fitted:
            return self.fit(X, sample_weight=sample_weight)
        with read_data(self, X, sample_weight, plan.backend, self.family_) as data:
            result = absorb(self._fit, data.without_empty_rows(), plan)
        history = np.append(self.history_, result.objective)
        return self._adopt(self._saved()._replace(fit=result, plan=plan, history=history))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        X = X if is_collection(X) else as_pandas(X)  # A stream can be read only once.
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
        return imputed(X, self._fitted().model.family, partial(self._apply, Model.impute))

    @property
    def posterior_(self) -> dict[str, Array] | None:
        return read_only(intervals(self._fitted(), self._fitted_plan))

    def plot(self, *names: str) -> Any:
        """The figures of a run, all that suit or those named, as a dict that a notebook shows."""
        from mixpipe.viz.gallery import Gallery

        posterior = self.posterior_
        if self._trace is None:
            raise MixpipeError(
                "Figures need rows of the data, which `save`, `partial_fit` and setting a "
                "parameter leave out. Fit it again, or load a run's folder."
            )
        return Gallery.of(replace(self._trace, posterior=posterior), names)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "weights_"):
            return super()._repr_mimebundle_(**options)
        from mixpipe.report import summary_html

        result = self._fit
        facts: dict[str, Any] = {"parameters": result.model.n_parameters}
        if len(self.history_):  # Parameters that were set by hand have none.
            course = {"iterations": result.n_iter, "status": result.status}
            facts = {"log-likelihood": result.log_likelihood} | facts | course
        page = summary_html(result.model, facts, result.warnings)
        return {"text/plain": repr(self), "text/html": page}

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def __getstate__(self) -> dict[str, Any]:
        """A copy that is passed on carries none of the data's rows."""
        state = super().__getstate__()
        return state | {"_trace": None} if "_trace" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit" in state:  # Copied arrays can be written to again.
            self._adopt(self._saved())

    def __setattr__(self, name: str, value: Any) -> None:
        """A parameter takes effect. Anything else that a fit sets would only mislead."""
        fitted = "_fit" in vars(self)
        if not name.endswith("_") or name.startswith("_"):
            super().__setattr__(name, value)
        elif fitted and name[:-1] in self._fit.model.parameters:
            result = self._fit.with_parameter(name[:-1], value)
            self._adopt(self._saved()._replace(fit=result, history=np.empty(0)))
        elif (name in _COLUMNS and not fitted) or (type(self) is not Mixture and name not in _OWN):
            super().__setattr__(name, value)  # By scikit-learn's checks of X, or by a subclass.
        else:
            raise AttributeError(
                f"{name} cannot be set: only the parameters of a fitted model can, such as "
                "weights_. To start from your own, use Mixture(init={...})."
            )

    def save(self, path: str | Path, *, reveal_rows: bool = False, overwrite: bool = False) -> None:
        """Write the fitted model as HDF5.

        reveal_rows : save it even if a component rests on one or two rows, and so shows them.
        overwrite : replace any file. Without it, only an earlier saved model is replaced.
        """
        write_model(Path(path), self._saved(), reveal_rows, overwrite)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A model from `save`, or from the folder of a finished run."""
        saved, trace = read_model(path)
        settings = {name: value for name, value in vars(saved.plan).items() if name != "seed"}
        return cls(**settings, random_state=saved.plan.seed)._adopt(saved, trace)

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
            data = data.without_empty_rows()
            return model.log_likelihood(data), data.total_weight

    def _fitted(self) -> Fit:
        if not hasattr(self, "weights_"):
            check_is_fitted(self, "weights_")
        return self._fit

    def _saved(self) -> Saved:
        named = hasattr(self, "feature_names_in_")
        return Saved(self._fitted(), self._fitted_plan, self.history_, named)

    def _adopt(self, saved: Saved, trace: Trace | None = None) -> Self:
        result, model, columns = saved.fit, saved.fit.model, saved.fit.model.family.columns
        shown = {f"{name}_": values for name, values in model.parameters.items()} | {
            "family_": model.family,
            "n_components_": model.n_components,
            "n_parameters_": model.n_parameters,
            "log_likelihood_": result.log_likelihood,
            "n_iter_": result.n_iter,
            "converged_": result.converged,
            "warnings_": result.warnings,
            "draws_": result.draws,
            "selection_": result.selection,
            "history_": saved.history,
            "n_features_in_": len(columns),
        }
        if saved.named_columns:
            shown["feature_names_in_"] = np.array(columns, dtype=object)
        state = vars(self).copy()
        for name in self._fit.model.parameters if "_fit" in state else ():
            del state[f"{name}_"]  # The last fit may have been of another family.
        state.pop("feature_names_in_", None)
        state |= {name: read_only(value) for name, value in shown.items()}
        # All at once, so that Ctrl-C leaves the old model or the new one.
        self.__dict__ = state | {"_fit": result, "_fitted_plan": saved.plan, "_trace": trace}
        return self


def _placed(plan: Plan, X: Any) -> Plan:
    """A Dask collection's cores are those of its cluster."""
    return replace(plan, backend=Dask()) if is_collection(X) and type(plan.backend) is CPU else plan
