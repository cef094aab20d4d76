"""What a fit leaves on an estimator: attributes that always describe the model that scores."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.estimator.moments import Moment, moments_of, why_absent
from mixpipe.estimator.training import Training, rows_in
from mixpipe.estimator.views import read_only
from mixpipe.fitting.diagnostics import DIAGNOSTICS
from mixpipe.fitting.estimates import Table, estimates, require_estimable, were_fitted
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit
from mixpipe.inference.description import OTHERWISE_IN_PYTHON, Description, advice, is_automatic
from mixpipe.mixing import Logit
from mixpipe.store.saved import Saved
from mixpipe.store.trace import Trace

_COLUMNS = ("n_features_in_", "feature_names_in_")
_HAND_OVER = "Pass the fit's rows, and any weights and known classes, to compute_estimates()."


class Fitted(BaseEstimator):
    _fit: Fit
    _fitted_plan: Plan
    _trace: Trace | None
    _shown: tuple[str, ...]
    _derivable: dict[str, Moment]
    _moments: dict[str, Array]
    _training: Training | None = None
    _estimates: Table | None = None
    _diagnostics: dict[str, Table]
    history_: Array

    @property
    def estimates_(self) -> Table | None:
        """Each parameter with its standard error and 95% interval; None for a Bayesian fit."""
        result, plan = self._fitted(), self._fitted_plan
        if self._estimates is None and not plan.algorithm.bayesian:
            require_estimable(result, plan)
            self._estimates = self._from_rows(estimates)
        return read_only(self._estimates)

    @property
    def classification_(self) -> Table:
        """For each component, the rows assigned to it and their mean probability of each."""
        return self._diagnostic("classification")

    @property
    def residuals_(self) -> Table:
        """The dependence that the components leave between each two columns, largest first."""
        return self._diagnostic("residuals")

    def compute_estimates(self, X: Any, sample_weight: Any = None, *, known: Any = None) -> Table:
        """`estimates_` of a model that no longer has its rows, from what `fit` was given.

        The rows then serve `classification_` and `residuals_` too.
        """
        require_estimable(self._fitted(), self._fitted_plan)
        training = Training(X, sample_weight, known)
        self._estimates = self._on(training, estimates, "These are not the rows of the fit")
        self._training = training
        return read_only(self._estimates)

    def _diagnostic(self, name: str) -> Table:
        self._fitted()
        if name not in self._diagnostics:
            self._diagnostics[name] = self._from_rows(DIAGNOSTICS[name])
        return read_only(self._diagnostics[name])

    def _from_rows(self, work: Callable[[Fit, Data], Table]) -> Table:
        data = self._trace and rows_in(self._trace, self._fit, self._fitted_plan)
        if data and were_fitted(self._fit, self._fitted_plan, data):
            return work(self._fit, data)
        if self._training:
            return self._on(self._training, work, "The rows have changed since the fit")
        raise MixpipeError(f"This model no longer has the rows of its fit. {_HAND_OVER}")

    def _on(self, training: Training, work: Callable[[Fit, Data], Table], mismatch: str) -> Table:
        with training.opened(self, self._fit, self._fitted_plan) as (result, data):
            if not were_fitted(result, self._fitted_plan, data):
                raise MixpipeError(f"{mismatch}: their likelihood differs. {_HAND_OVER}")
            return work(result, data)

    def _remember(self, X: Any, sample_weight: Any, known: Any) -> Self:
        """Refer to what was fitted, unless the trace holds all of it."""
        if self._trace is None or self._trace.sample.n_rows < self._trace.n_rows:
            self._training = Training(X, sample_weight, known)
        return self

    def _description(self) -> tuple[Description, str | None]:
        """And how to say otherwise."""
        model = self._fitted().model
        description = Description.of(model.family, model.parameters, self._fit.selection)
        return description, advice(self._fitted_plan.family, OTHERWISE_IN_PYTHON)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "weights_"):
            return super()._repr_mimebundle_(**options)
        from mixpipe.report import summary_html

        result = self._fit
        facts: dict[str, Any] = {"parameters": result.model.n_parameters}
        if len(self.history_):  # Parameters that were set by hand have none.
            course = {"iterations": result.n_iter, "status": result.status}
            facts = {"log-likelihood": result.log_likelihood} | facts | course
        page = summary_html(result.model, facts, result.warnings, *self._description())
        return {"text/plain": repr(self), "text/html": page}

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def __getstate__(self) -> dict[str, Any]:
        """A copy that is passed on carries none of the data's rows."""
        state = super().__getstate__()
        dropped: dict[str, Any] = {
            "_trace": None,
            "_training": None,
            "_derivable": {},
            "_moments": {},
        }
        return state | dropped if "_fit" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit" in state:  # Copied arrays can be written to again.
            self._adopt(self._saved())

    if not TYPE_CHECKING:  # Which would then take any name for an attribute.

        def __getattr__(self, name: str) -> Array:
            """Moments that are not parameters may be large, so they wait until they are wanted."""
            if name not in vars(self).get("_derivable", ()):
                self._explain_absence(name)
                return super().__getattribute__(name)  # For its error.
            if name not in self._moments:
                self._moments[name] = self._derivable[name].of(self._fit.model)
            return read_only(self._moments[name])

    def _explain_absence(self, name: str) -> None:
        if "_fit" in vars(self) and (why := why_absent(name, self._fit.model, self._fitted_plan)):
            raise AttributeError(why)

    def __setattr__(self, name: str, value: Any) -> None:
        """A parameter takes effect. Anything else that a fit sets would only mislead."""
        fitted = "_fit" in vars(self)
        if not name.endswith("_") or name.startswith("_"):
            super().__setattr__(name, value)
        elif fitted and (name in self._settable_moments or name[:-1] in self._fit.model.parameters):
            if moment := self._settable_moments.get(name):
                result = moment.assigned(self._fit, name, value)
            else:
                result = self._fit.with_parameter(name[:-1], value)
            self._adopt(self._saved()._replace(fit=result, history=np.empty(0)))
        elif (name in _COLUMNS and not fitted) or (
            self._is_subclass and name not in vars(self).get("_shown", ())
        ):
            super().__setattr__(name, value)  # By scikit-learn's checks of X, or by a subclass.
        else:
            self._explain_absence(name)
            raise AttributeError(
                f"{name} cannot be set: only the parameters of a fitted model can, such as "
                "weights_. To start from your own, use Mixture(init={...})."
            )

    @property
    def _settable_moments(self) -> dict[str, Moment]:
        """Under the default model a program may well take them for parameters."""
        return self._derivable if is_automatic(self._fitted_plan.family) else {}

    @property
    def _is_subclass(self) -> bool:
        return not type(self).__module__.startswith("mixpipe.")

    def _fitted(self) -> Fit:
        if not hasattr(self, "weights_"):
            check_is_fitted(self, "weights_")
        return self._fit

    def _saved(self) -> Saved:
        named = hasattr(self, "feature_names_in_")
        return Saved(self._fitted(), self._fitted_plan, self.history_, named, self._estimates)

    def _adopt(self, saved: Saved, trace: Trace | None = None) -> Self:
        result, model, columns = saved.fit, saved.fit.model, saved.fit.model.family.columns
        shown = {f"{name}_": values for name, values in model.parameters.items()} | {
            "family_": model.family.family,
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
        derivable = moments_of(model, saved.plan)
        shown = {name: value for name, value in shown.items() if name not in derivable}
        if saved.named_columns:
            shown["feature_names_in_"] = np.array(columns, dtype=object)
        if model.noise_weight is not None:
            shown["noise_weight_"] = model.noise_weight
        if model.classes is not None:
            shown |= {
                "classes_": model.classes,
                "component_classes_": model.classes[model.family.owners],
            }
        if logit := model.family.term(Logit):
            shown["predictors_"] = np.array(["intercept", *logit.names])
        earlier = vars(self).get("_shown", ())  # The last fit may have been of another family.
        state = {name: value for name, value in vars(self).items() if name not in earlier}
        state |= {name: read_only(value) for name, value in shown.items()}
        is_changed = vars(self).get("_fit", result) is not result  # By hand, or by more rows.
        # All at once, so that Ctrl-C leaves the old model or the new one.
        self.__dict__ = state | {
            "_fit": result,
            "_fitted_plan": saved.plan,
            "_trace": trace,
            "_training": None,
            "_diagnostics": {},
            "_estimates": None if is_changed else saved.estimates,
            "_shown": tuple(shown),
            "_derivable": derivable,
            "_moments": {},
        }
        return self
