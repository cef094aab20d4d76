"""Mixture models from configs, the command line or a scikit-learn estimator."""

from typing import TYPE_CHECKING, Any

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register

if TYPE_CHECKING:
    from mixpipe.estimator import Mixture

__all__ = ["Data", "MixpipeError", "Mixture", "register"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and the command line never needs it.
    if name == "Mixture":
        from mixpipe.estimator import Mixture

        return Mixture
    raise AttributeError(f"module 'mixpipe' has no attribute {name!r}")
