"""Mixture models from configs, the command line or a scikit-learn estimator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count, Parameters, Positive

if TYPE_CHECKING:
    from mixpipe.estimator import Mixture, MixtureClassifier

__all__ = [
    "Array",
    "Count",
    "Data",
    "MixpipeError",
    "Mixture",
    "MixtureClassifier",
    "Parameters",
    "Positive",
    "register",
]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and the command line never needs it.
    if name in ("Mixture", "MixtureClassifier"):
        return getattr(import_module("mixpipe.estimator"), name)
    raise AttributeError(f"module 'mixpipe' has no attribute {name!r}")
