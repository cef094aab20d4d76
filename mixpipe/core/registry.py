"""Plugins by kind and name: built in, installed by entry point, or given as one file."""

import importlib
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.options import checked_options

Plugin = TypeVar("Plugin", bound=type)

# Each kind's built-in package, and the methods that a plugin of that kind cannot do without.
KINDS = {
    "dataset": ("mixpipe.datasets", ("load",)),
    "family": ("mixpipe.families", ("variants",)),
    "algorithm": ("mixpipe.algorithms", ("start", "step")),
    "visualisation": ("mixpipe.viz", ("suits", "draw")),
    "backend": ("mixpipe.backends", ("open",)),
}
_plugins: dict[str, dict[str, type]] = {kind: {} for kind in KINDS}
_displaced: dict[str, dict[str, type]] = {kind: {} for kind in KINDS}
"""The built-ins whose names plugins have taken."""
_wanted: ContextVar[Collection[str] | None] = ContextVar("wanted", default=None)


def register(kind: str, name: str) -> Callable[[Plugin], Plugin]:
    """Make a class selectable by name. Its arguments and their defaults become its options."""
    if kind not in KINDS:
        raise unknown("plugin kind", kind, KINDS)
    package, methods = KINDS[kind]

    def add(cls: Plugin) -> Plugin:
        importlib.import_module(package)  # Built-ins claim their names first.
        lacking = {method for method in methods if not hasattr(cls, method)}
        lacking |= set(getattr(cls, "__abstractmethods__", ()))
        if lacking:
            raise MixpipeError(f"The {kind} {name!r} lacks {', '.join(sorted(lacking))}.")
        # Running a notebook cell again redefines a class; that is no clash.
        holder = _plugins[kind].get(name, cls)
        if is_built_in(holder) and not is_built_in(cls):
            _displaced[kind][name] = holder
            logging.getLogger("mixpipe").warning(
                "The %s %r is now %s, in place of mixpipe's own.", kind, name, origin(cls)
            )
        elif origin(holder) != origin(cls):
            raise MixpipeError(
                f"The {kind} name {name!r} is claimed by both {origin(holder)} and {origin(cls)}."
            )
        _plugins[kind][name] = cls
        return cls

    return add


def origin(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("mixpipe.")


@contextmanager
def preferring(plugins: Collection[str]) -> Iterator[None]:
    """Meanwhile a name means the built-in, unless it is one of these."""
    token = _wanted.set(plugins)
    try:
        yield
    finally:
        _wanted.reset(token)


def available(kind: str) -> dict[str, type]:
    """Every plugin of one kind, by name."""
    importlib.import_module(KINDS[kind][0])
    _load_entry_points()
    _load_files(os.environ.get("MIXPIPE_PLUGINS", ""))
    if (wanted := _wanted.get()) is None:
        return _plugins[kind]
    found = _plugins[kind] | {n: cls for n, cls in _displaced[kind].items() if n not in wanted}
    return {name: cls for name, cls in found.items() if not (name in wanted and is_built_in(cls))}


def create(kind: str, name: str, options: Mapping[str, Any] | None = None, prefix: str = "") -> Any:
    """An instance of a plugin. Errors spell its options as `prefix.option`."""
    plugins = available(kind)
    if name not in plugins and name in (_wanted.get() or ()):
        raise MixpipeError(
            f"This was saved with the {kind} plugin {name!r}, which is not loaded. "
            "Install or import it, or name its file in MIXPIPE_PLUGINS."
        )
    if name not in plugins:
        raise unknown(kind, name, plugins)
    return plugins[name](**checked_options(plugins[name], options or {}, prefix or kind))


def name_of(kind: str, plugin: object) -> str | None:
    """The name under which an instance's class is registered."""
    named = [*_plugins[kind].items(), *_displaced[kind].items()]
    return next((name for name, cls in named if cls is type(plugin)), None)


@cache
def _load_entry_points() -> None:
    for entry in entry_points(group="mixpipe.plugins"):
        try:
            entry.load()
        except Exception as error:  # One broken package must not stop runs that do not use it.
            logging.getLogger("mixpipe").warning(
                "The plugin %r (%s) was skipped. %s", entry.name, entry.value, _describe(error)
            )


@cache
def _load_files(paths: str) -> None:
    files = [Path(path).expanduser().resolve() for path in paths.split(os.pathsep) if path]
    for file in files:
        if not (file.is_file() and file.suffix == ".py"):
            raise MixpipeError(f"MIXPIPE_PLUGINS names {file}, which is not a Python file.")
        # Worker processes import the module by name, so they need its folder too.
        sys.path.append(str(file.parent))
        inherited = os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [inherited, str(file.parent)]))
        try:
            module = importlib.import_module(file.stem)
        except Exception as error:
            raise MixpipeError(f"The plugin file {file} is broken. {_describe(error)}") from error
        if Path(module.__file__ or "").resolve() != file:
            raise MixpipeError(f"Rename the plugin file {file}: {file.stem!r} is another module.")


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, MixpipeError) else f"{type(error).__name__}: {error}"
