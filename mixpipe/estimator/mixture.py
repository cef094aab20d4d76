"""`Mixture`: the runner as a scikit-learn estimator."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import nan
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, check_random_state

from mixpipe.backends import CPU, Dask
from mixpipe.backends.dask.collections import by_chunks, is_collection
from mixpipe.core import registry
from mixpipe.core.data import default_names
from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import decode_frame
from mixpipe.core.interchange import as_pandas
from mixpipe.core.options import checked, options_of, signature
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Count
from mixpipe.estimator.inputs import by_name, imputed, note_columns, read_data, read_rows
from mixpipe.estimator.moments import for_given_values
from mixpipe.estimator.response import ResponseMixin, without_ignored
from mixpipe.estimator.settings import PluginOptions
from mixpipe.estimator.views import read_only
from mixpipe.fitting import distribution
from mixpipe.fitting.intervals import intervals
from mixpipe.fitting.model import Model
from mixpipe.fitting.online import absorb, require_online
from mixpipe.fitting.plan import MAX_COMPONENTS, Plan
from mixpipe.fitting.progress import Lines
from mixpipe.fitting.results import Fit, Progress, Watcher
from mixpipe.fitting.runner import fit
from mixpipe.fitting.specify import column_index, counted_rows
from mixpipe.mixing import Logit
from mixpipe.store.record import Record, sample_for_figures
from mixpipe.store.saved import Saved, read_model, write_model
from mixpipe.store.trace import Trace


class Mixture(DensityMixin, PluginOptions, ResponseMixin):
    """A mixture model of any family, fitted by any algorithm.

    Parameters
    ----------
    n_components : a number, or "auto" to choose it. Those that end up holding no row are dropped.
    family, algorithm, backend : a plugin's name, or an instance with options of its own.
    init : "auto", "kmeans", "random", "uniform", a label for each row, or a dict of parameters.
    search : whether to race several starts, then try split, merge and delete moves.
    criterion : "net_evidence", "evidence", "bic", "icl", "aic" or "held_out", by which EM chooses
        among models. "auto" is the first for the default family or any shrunk one, and else BIC.
    max_components : the most that "auto" tries.
    bootstrap : how many refits give EM's intervals; 0 for none.
    lrt : how many bootstrap samples test each K against K - 1, for `selection_`; 0 for no test.
    covariates : columns of X, by name or position, that predict the component and are not modelled.
    noise : whether to add a flat component for outliers, numbered -1.
    subclasses : whether each known class gets `n_components` of its own, and not just one.
    weight_kind : whether a `sample_weight` repeats its row ("counts"), or only says whom the row
        stands for ("sampling"). "auto" judges by the weights and the rows.
    verbose : whether to print progress.
    random_state : seeds the start and `sample`.

    Attributes
    ----------
    weights_ : with the family's parameters, such as `means_`, `covariances_` or `probabilities_`.
    means_, covariances_ : for any model of numbers, in the columns' own units.
    description_ : in words, what each column was taken for, what was shrunk, and what chose K.
    n_components_, n_parameters_, n_iter_, converged_, family_, warnings_
    log_likelihood_ : the total over the training rows, at the returned parameters.
    selection_ : the models that were compared, as a dict of columns; None if there was one.
    estimates_ : each parameter with its standard error and 95% interval, as a dict of columns.
    classification_, residuals_ : how surely rows are assigned; the dependence that is left.
    posterior_, draws_ : intervals, as a dict of columns; the draws behind them.
    classes_, noise_weight_, logits_, predictors_ : with known labels, noise or covariates.
    weight_kind_ : what the weights were taken for; None if there were none.
    history_ : the objective at the start and after each iteration.

    Arrays are read-only. Assigning a parameter, as in `model.means_ = ...`, changes the model.
    """

    _times_sampled = 0

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        family: Any = "auto",
        algorithm: Any = "em",
        init: Any = "auto",
        search: bool = True,
        criterion: str = "auto",
        max_components: int = MAX_COMPONENTS,
        bootstrap: int = 0,
        lrt: int = 0,
        backend: Any = "cpu",
        covariates: Any = None,
        noise: bool = False,
        subclasses: bool = False,
        weight_kind: str = "auto",
        verbose: bool = False,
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
        self.lrt = lrt
        self.backend = backend
        self.covariates = covariates
        self.noise = noise
        self.subclasses = subclasses
        self.weight_kind = weight_kind
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        known: Any = None,
        callback: Watcher | None = None,
    ) -> Self:
        """Fit to an array, data frame or sparse matrix.

        X may also be a Dask collection, a PyTorch tensor, or the `Data` that a dataset loads.

        sample_weight : how many times each row counts, or its sampling weight: see `weight_kind`.
        known : a label for each row, which holds it to that class; None or NaN where unknown.
        callback : called with the `Progress` of every iteration, those of the search too.
        """
        return self._fit_by(_placed(self._plan(), X), X, sample_weight, known, callback)

    def _fit_by(
        self, plan: Plan, X: Any, sample_weight: Any, known: Any, callback: Watcher | None
    ) -> Self:
        record = Record()
        watchers: list[Watcher] = [record, Lines()] if self.verbose else [record]
        history: dict[int, float] = {}

        def watch(progress: Progress) -> None:
            if progress.final:
                history[progress.iteration] = progress.objective
            for watcher in watchers:
                watcher(progress)
            if callback and progress.checkpoint:
                callback(progress)

        X = without_ignored(X, plan)
        reader = Mixture()  # It notes the columns, so that a failure leaves this model whole.
        with read_data(reader, X, sample_weight, known, plan.backend, None) as data:
            data = counted_rows(data, plan)
            result, (sample, known_codes) = fit(data, plan, watch), sample_for_figures(data)
        assert record.latest
        if self.verbose:
            print(f"{result.status}, {record.latest}", file=sys.stderr)
        course = record.to_tree() | {"status": result.status, "n_rows": data.n_rows}
        course["known_codes"] = known_codes
        trace = Trace.of(
            course, result, replace(sample, rows=sample.rows.copy()), record.latest.run.moves
        )
        for message in result.warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        named, self._times_sampled = hasattr(reader, "feature_names_in_"), 0
        self._adopt(Saved(result, plan, np.array([*history.values()]), named), trace)
        return self._remember(X, sample_weight, known)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, known: Any = None
    ) -> Self:
        """Learn from more rows. The first call is a whole fit, and each later one an update."""
        fitted = hasattr(self, "weights_")
        plan = _placed(self._fitted_plan if fitted else self._plan(), X)
        require_online(plan)
        if not fitted:  # The first rows cannot say which values, or strays, the later ones hold.
            return self._fit_by(plan.as_textbook(), X, sample_weight, known, None)
        with read_data(self, X, sample_weight, known, plan.backend, self._specification) as data:
            result = absorb(self._fit, counted_rows(data, plan, self._fit.weighting), plan)
        history = np.append(self.history_, result.objective)
        return self._adopt(self._saved()._replace(fit=result, plan=plan, history=history))

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        known: Any = None,
        callback: Watcher | None = None,
    ) -> Array:
        """As `fit` and then `predict`, except that rows whose class is known stay in it."""
        X = X if is_collection(X) else as_pandas(X)  # A stream can be read only once.
        self.fit(X, sample_weight=sample_weight, known=known, callback=callback)
        if known is None:
            return self.predict(X)
        model = self._fit.model
        with read_data(self, X, sample_weight, known, model.backend, model.family) as data:
            return model.labels(data.rows)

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

    def sample(
        self, n_samples: int = 1, *, component: int | str | None = None, random_state: Any = None
    ) -> tuple[Any, Array]:
        """Rows drawn from the model or one component, as a data frame if some are text; and the
        component of each. Covariates are not drawn.

        component : a component's number, or the name of a known class, for all of its components.
        random_state : makes this call repeatable. Without it each call gives new rows, in a
            sequence that the model's own `random_state` fixes and that a new fit begins again.
        """
        model = self._fitted().model
        n_samples, family = checked("n_samples", n_samples, Count), model.family.family
        if isinstance(component, str):
            model, component = distribution.of_class(model, component), None
        own = random_state is None
        seed = [_seed(self.random_state), self._times_sampled] if own else _seed(random_state)
        rows, labels = model.sample(n_samples, np.random.default_rng(seed), component)
        self._times_sampled += own
        return decode_frame(rows, family.columns, family.levels) if family.levels else rows, labels

    def impute(self, X: Any) -> Any:
        """A copy of X with each missing cell at its expectation; a category, at its likeliest."""
        return imputed(X, self._specification, partial(self._apply, Model.impute))

    @classmethod
    def from_parameters(
        cls,
        family: Any,
        *,
        columns: Sequence[str] | None = None,
        levels: Mapping[str, Sequence[str]] | None = None,
        **parameters: Any,
    ) -> Self:
        """A model that scores, samples and saves without a fit.

        columns, levels : the columns' names; for a categorical one, the words of its levels.
        parameters : `weights` and the family's own, such as `means` and `covariances`.
        """
        words = {name: tuple(map(str, own)) for name, own in (levels or {}).items()}
        made = cls(family=family)
        names = () if columns is None else tuple(map(str, columns))
        family = for_given_values(made._plan().family, parameters)
        return made._made(distribution.from_parameters(family, parameters, names, words))

    def marginal(self, columns: Sequence[str | int]) -> Self:
        """The model of some columns, by name or position."""
        return self._narrowed({}, [columns] if isinstance(columns, str | int) else columns)

    def conditional(self, given: Mapping[str | int, Any]) -> Self:
        """The model of the other columns, where these have the given values."""
        return self._narrowed(given, None)

    def _narrowed(self, given: Mapping[Any, Any], kept: Sequence[Any] | None) -> Self:
        names = self._specification.columns
        values = {column_index(names, column, "column"): value for column, value in given.items()}
        indices = [index for index in range(len(names)) if index not in values]
        if kept is not None:
            indices = [*dict.fromkeys(column_index(names, column, "column") for column in kept)]
        row = distribution.row_of(self._specification, values)
        model = distribution.conditional(self._fit.model, row, indices)
        # It is made of the same components, and may show the same rows.
        return type(self)(random_state=self.random_state)._made(
            model, self._fit.influence, hasattr(self, "feature_names_in_")
        )

    def _made(self, model: Model, influence: Array | None = None, named: bool = True) -> Self:
        """Becomes a model that no fit gave."""
        family, logit = model.family, model.family.term(Logit)
        self.n_components, self.family = (
            model.n_components,
            type(family.family)(**options_of(family.family)),
        )
        self.covariates = logit and [family.columns[index] for index in logit.columns]
        self.noise = model.noise_weight is not None
        result = Fit(
            model, nan, nan, 0, False, np.arange(model.n_components), [], influence=influence
        )
        named = named and family.columns != default_names(len(family.columns))
        return self._adopt(Saved(result, self._plan(), np.empty(0), named))

    @property
    def description_(self) -> str:
        description, advice = self._description()
        return description.as_text(advice)

    @property
    def weight_kind_(self) -> str | None:
        weighting = self._fitted().weighting
        return weighting.kind if weighting else None

    @property
    def posterior_(self) -> dict[str, Array] | None:
        return read_only(intervals(self._fitted(), self._fitted_plan))

    def plot(self, *names: str) -> Any:
        """The figures of a run, all that suit or those named, as a dict that a notebook shows."""
        from mixpipe.viz.gallery import Gallery

        posterior = self.posterior_
        if self._trace is None:
            raise MixpipeError(
                "Figures need rows of the data, which only a model straight from `fit` has. "
                "Fit it again, or load a run's folder."
            )
        return Gallery.of(replace(self._trace, posterior=posterior), names)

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
        return Plan(**settings, seed=_seed(self.random_state))

    @property
    def _specification(self) -> Specification:
        return self._fitted().model.family

    def _apply(self, method: Callable[[Model, Any], Array], X: Any) -> Array:
        """A result for each row; for a Dask collection, as a lazy Dask array."""
        model = self._fitted().model
        if not is_collection(X):
            return method(model, read_rows(self, X, model.family)[0])
        note_columns(self, X := by_name(X, model.family), model.family)
        row = np.zeros((1, len(model.family.columns)))
        if model.family.parts[0].is_conditional:  # It cannot draw a row.
            row[:] = nan
        else:
            row[:, model.family.modelled] = model.sample(1, np.random.default_rng(0))[0]
        return by_chunks(lambda chunk: self._apply(method, chunk), X, method(model, row)[:0])

    def _total(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        model, plan = self._fitted().model, _placed(self._fitted_plan, X)
        model = replace(model, backend=plan.backend) if is_collection(X) else model
        with read_data(self, X, sample_weight, None, plan.backend, model.family) as data:
            data = counted_rows(data, plan, self._fit.weighting)
            return model.log_likelihood(data), data.total_weight


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return random_state


def _placed(plan: Plan, X: Any) -> Plan:
    """A Dask collection's cores are those of its cluster."""
    return replace(plan, backend=Dask()) if is_collection(X) and type(plan.backend) is CPU else plan
