"""A plugin's options are the arguments of its class: read, checked and described here."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.types import Array


@cache
def signature(cls: type) -> dict[str, inspect.Parameter]:
    """The options of a class by name, with their annotations and defaults."""
    # A dataclass's inherited annotations belong to the module that wrote them.
    hints = get_type_hints(cls, include_extras=True) if is_dataclass(cls) else {}
    parameters = inspect.signature(cls, eval_str=not hints).parameters
    return {
        name: parameter.replace(annotation=hints.get(name, parameter.annotation))
        for name, parameter in parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def plain(value: Any) -> Any:
    """The same value in built-in types, fit for JSON and YAML."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def checked(key: str, value: Any, annotation: Any) -> Any:
    """The value as its annotation asks for it, or an error that names the key."""
    if annotation in (inspect.Parameter.empty, Any):
        return value
    with suppress(TypeError):  # An annotation beyond msgspec leaves the check to the plugin.
        try:
            return msgspec.convert(plain(value), annotation)
        except msgspec.ValidationError as error:
            kinds = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
            first, *others = [kind for kind in kinds if kind is not NoneType] or kinds
            if get_origin(first) is Literal and not others:
                raise unknown(key, value, get_args(first)) from None
            reason = str(error).replace("`", "").replace("Expected", "expected")
            raise MixpipeError(f"{key}={value!r} is not valid: {reason}.") from None
    return value


def checked_options(cls: type, options: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Options for `cls`, with misspelt, missing and impossible ones refused."""
    known = signature(cls)
    for name in options.keys() - known.keys():
        raise unknown("option", f"{prefix}.{name}", (f"{prefix}.{key}" for key in known))
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            raise MixpipeError(f"{prefix}.{name} is required.")
    return {
        name: checked(f"{prefix}.{name}", value, known[name].annotation)
        for name, value in options.items()
    }


def as_array(key: str, value: Any, shape: tuple[int, ...] | None = None) -> Array:
    """An option as finite floats, broadcast to `shape` where one is given."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise MixpipeError(f"{key} must be a number or a regular list of numbers.") from None
    if not np.isfinite(array).all():
        raise MixpipeError(f"{key} must be finite.")
    try:
        return array if shape is None else np.broadcast_to(array, shape).copy()
    except ValueError:
        raise MixpipeError(f"{key} has shape {array.shape}, but {shape} is needed.") from None


def options_of(plugin: Any) -> dict[str, Any]:
    return {name: getattr(plugin, name) for name in signature(plugin.__class__)}
