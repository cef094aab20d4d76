"""`MixtureClassifier`: a mixture for each class (Hastie and Tibshirani 1996)."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.estimator.mixture import Mixture
from mixpipe.estimator.settings import PluginOptions
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import MAX_COMPONENTS
from mixpipe.fitting.results import Watcher

_SHARED = (
    *("classes_", "n_features_in_", "feature_names_in_"),
    *("n_iter_", "converged_", "weight_kind_", "description_"),
)


class MixtureClassifier(ClassifierMixin, PluginOptions):
    """Classifies a row by Bayes' rule, from the density of each class.

    The settings are `Mixture`'s, except that `n_components` is the number for each class.

    Attributes
    ----------
    classes_ : in sorted order.
    mixture_ : all the classes' components as one `Mixture`; see its `component_classes_`.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        family: Any = "auto",
        algorithm: Any = "em",
        search: bool = True,
        criterion: str = "auto",
        max_components: int = MAX_COMPONENTS,
        backend: Any = "cpu",
        weight_kind: str = "auto",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.algorithm = algorithm
        self.search = search
        self.criterion = criterion
        self.max_components = max_components
        self.backend = backend
        self.weight_kind = weight_kind
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, callback: Watcher | None = None
    ) -> Self:
        from pandas import Categorical

        if y is None:
            raise MixpipeError(
                "MixtureClassifier requires y to be passed, but the target y is None."
            )
        assert_all_finite(y := column_or_1d(y, warn=True), input_name="y")
        check_classification_targets(y)
        mixture = Mixture(**self.get_params(deep=False), subclasses=True)
        self.mixture_ = mixture.fit(
            X, sample_weight=sample_weight, known=Categorical(y), callback=callback
        )
        return self

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED:
            return getattr(self.mixture_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "mixture_")
        return self.mixture_._apply(_likeliest_class, X)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`."""
        check_is_fitted(self, "mixture_")
        return self.mixture_._apply(Model.class_probabilities, X)

    def save(self, path: str | Path, *, reveal_rows: bool = False, overwrite: bool = False) -> None:
        """As `Mixture.save`."""
        check_is_fitted(self, "mixture_")
        self.mixture_.save(path, reveal_rows=reveal_rows, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A saved model or a finished run, if it was fitted with known classes."""
        mixture = Mixture.load(path)
        if not hasattr(mixture, "classes_"):
            raise MixpipeError(f"{path} was fitted without known classes, so it is no classifier.")
        loaded = cls(**{name: getattr(mixture, name) for name in cls().get_params(deep=False)})
        loaded.mixture_ = mixture
        return loaded

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = Mixture(family=self.family).__sklearn_tags__().input_tags
        return tags


def _likeliest_class(model: Model, rows: Any) -> Array:
    return np.asarray(model.classes)[model.class_probabilities(rows).argmax(axis=1)]
