"""mixpipe as scikit-learn estimators."""

from mixpipe.estimator.classifier import MixtureClassifier
from mixpipe.estimator.mixture import Mixture

__all__ = ["Mixture", "MixtureClassifier"]
