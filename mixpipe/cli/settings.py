"""The keys of a config. Their names and defaults come from signatures, and stand only there."""

from collections.abc import Iterable
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Any, Literal

import mixpipe.conf
from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.options import checked, plain, signature
from mixpipe.fitting.plan import Plan

GROUPS = ("dataset", "family", "algorithm", "backend")
PLUGIN = "plugin"
"""The key in a group that names the plugin; the others are that plugin's options."""
COLUMN_GROUPS = "family.groups"
SWEEP_MARKER = "multirun.yaml"
"""The record in a sweep's folder, under Hydra's name for it."""
CONFIG_FOLDER = Path(mixpipe.conf.__file__).parent


@dataclass
class Reporting:
    """The root keys that say what to do with a fit. All the others belong to the plan."""

    viz: str | list[str] | None = "auto"
    viz_options: dict[str, dict[str, Any]] | None = None
    sweep_metric: Literal[
        "bic", "aic", "icl", "held_out", "log_likelihood", "objective", "accuracy", "ari", "nmi"
    ] = "bic"

    def __post_init__(self) -> None:
        for name, option in signature(Reporting).items():
            checked(name, getattr(self, name), option.annotation)


def root_options() -> dict[str, Parameter]:
    options = signature(Plan) | signature(Reporting)
    return {name: option for name, option in options.items() if name not in GROUPS}


def config_flags(hydra_config: dict[str, Any]) -> dict[str, str]:
    """The flags that chose where configs come from, as Hydra passes them on to each job."""
    paths = {each["provider"]: each["path"] for each in hydra_config["runtime"]["config_sources"]}
    name = hydra_config["job"]["config_name"]
    flags = {
        # The packaged configs are listed apart only when they are not the main ones.
        "--config-path": "mixpipe" in paths and paths["main"],
        "--config-dir": paths.get("config-dir"),
        "--config-name": name != "config" and name,
    }
    return {flag: value for flag, value in flags.items() if value}


def defaults(options: dict[str, Parameter]) -> dict[str, Any]:
    """The defaults that YAML can hold, and Hydra's `???` for what is required."""
    values = {
        name: "???" if option.default is option.empty else plain(option.default)
        for name, option in options.items()
    }
    return {name: value for name, value in values.items() if _is_plain(value)}


def annotations(key: str) -> list[Any]:
    """The types that an option has, in the plugins that its key may refer to."""
    if key == "covariates" or key.startswith(f"{COLUMN_GROUPS}."):
        return [list[str] | None]  # Never positions: a column may well be named 01 or 2024.
    group, _, name = key.partition(".")
    kind = group if group in GROUPS else None
    if group == "viz_options":
        kind, name = "visualisation", name.partition(".")[2]
    elif key.startswith("family.options."):
        name = key.split(".", 3)[-1]
    plugins = registry.available(kind).values() if kind else ()
    return [signature(cls)[name].annotation for cls in plugins if name in signature(cls)]


def check_key(key: str, other_groups: Iterable[str]) -> None:
    """Refuse a key that no choice of plugins would accept."""
    root, *nested = key.split(".")
    roots = {*GROUPS, *root_options(), *other_groups}
    if root not in roots:
        if meant := [f"{group}.{key}" for group in GROUPS if f"{group}.{root}" in _options(group)]:
            raise MixpipeError(
                f"Unknown key {root!r}. Did you mean {' or '.join(map(repr, meant))}?"
            )
        raise unknown("key", root, roots)
    if root in GROUPS and nested and (option := f"{root}.{nested[0]}") not in _options(root):
        raise unknown("option", option, _options(root))


def _options(group: str) -> set[str]:
    plugins = registry.available(group).values()
    return {f"{group}.{name}" for cls in plugins for name in signature(cls)}


def check_owners(group: str, plugin: str, options: Iterable[str]) -> None:
    """Refuse an option of another plugin than the chosen one, and name that other."""
    plugins = registry.available(group)
    for option in options:
        owners = sorted(name for name, cls in plugins.items() if option in signature(cls))
        if owners and plugin in plugins and plugin not in owners:
            needed = " or ".join(f"{group}={name}" for name in owners)
            raise MixpipeError(f"{group}.{option} needs {needed}; {plugin} has no such option.")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)
