"""A function on its way to the workers, and its result or error on the way back."""

import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError

Result = TypeVar("Result")

_TRAVELLING = "dataset", "family"


def packed(function: Callable[..., Any]) -> bytes:
    """With the code of plugins, which the workers may be unable to import."""
    import cloudpickle

    names = {cls.__module__ for kind in _TRAVELLING for cls in registry.available(kind).values()}
    for name in names & sys.modules.keys():
        if not name.startswith("mixpipe."):
            cloudpickle.register_pickle_by_value(sys.modules[name])
    return cloudpickle.dumps(function)


def unpack_and_call(function: bytes, subject: Any, *arguments: Any) -> Any:
    if isinstance(subject, Exception):  # The partition could not be read.
        return subject
    return guarded(lambda: pickle.loads(function)(subject, *arguments))


def guarded(function: Callable[..., Result], *arguments: Any) -> Result | Exception:
    """Bad input is a result, which the client raises in row order and no worker logs."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except ModuleNotFoundError as error:
        return MixpipeError(f"A Dask worker lacks the module {error.name!r}. Install it there.")
    except FileNotFoundError as error:
        return MixpipeError(
            f"A Dask worker cannot see the data, which needs one path on every machine: {error}"
        )
    except (MixpipeError, OSError) as error:  # Raised, the latter would pass for a lost worker.
        return error


def raise_first(results: list[Any]) -> list[Any]:
    for error in results:
        if isinstance(error, Exception):
            raise error
    return results
