"""From the words of a command line to a plain config, through Hydra."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra.version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mixpipe.cli.overrides import key_of, protect
from mixpipe.cli.settings import (
    CONFIG_FOLDER,
    GROUPS,
    PLUGIN,
    check_key,
    config_flags,
    defaults,
    root_options,
)
from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.options import signature


@contextmanager
def application(config_path: str | None, config_dir: str | None) -> Iterator[Hydra]:
    """Hydra, with the packaged configs and those that --config-path and --config-dir name."""
    hydra.version.setbase("1.3")
    _store_configs()
    main_folder = Path(config_path or CONFIG_FOLDER).absolute()
    search_path = create_config_search_path(f"file://{main_folder}")
    # A user's own root config can still build on the packaged one.
    others = {"config-dir": config_dir, "mixpipe": config_path and CONFIG_FOLDER}
    for provider, folder in ((name, Path(path)) for name, path in others.items() if path):
        if not folder.is_dir():
            raise MixpipeError(f"There is no config folder {folder}.")
        search_path.prepend(provider, f"file://{folder.absolute()}", SearchPathQuery("schema"))
    app = Hydra("mixpipe", ConfigLoaderImpl(search_path))
    GlobalHydra.instance().initialize(app)
    try:
        with readable_errors():
            yield app
    finally:
        GlobalHydra.instance().clear()


def _store_configs() -> None:
    """Give Hydra a config for every plugin, and one for the root keys."""
    store = ConfigStore.instance()
    store.store("settings", defaults(root_options()))
    for group in GROUPS:
        for name, cls in registry.available(group).items():
            store.store(name, {PLUGIN: name} | defaults(signature(cls)), group=group)
    # Runs that start in the same second must not share a folder.
    OmegaConf.register_new_resolver("run_id", lambda: secrets.token_hex(3), replace=True)


def check_keys(app: Hydra, overrides: list[str]) -> None:
    """Refuse misspelt keys, which Hydra would accept after a `+`."""
    groups = app.config_loader.list_groups("")
    for word in overrides:
        if "=" not in word and not word.startswith("~"):
            raise MixpipeError(
                f"{word!r} is neither a command nor KEY=VALUE. See `mixpipe --help`."
            )
        check_key(re.split("[/@]", key_of(word))[0], groups)


def resolve(config: DictConfig, hydra_config: Any) -> dict[str, Any]:
    """The config in built-in types, with how it was asked for under `invocation`."""
    resolved = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    overrides = cast(list[str], OmegaConf.to_container(hydra_config.overrides.task))
    choices = hydra_config.runtime.choices
    typed = {}
    for word in overrides:
        key = key_of(word)
        typed[key] = choices[key] if key in choices else _select(resolved, key)
    for group in GROUPS:
        node = resolved.get(group)
        if not isinstance(node, dict) or PLUGIN not in node:
            raise MixpipeError(f"Choose a {group} with {group}=NAME.")
        resolved[group] = {name: value for name, value in node.items() if value != "???"}
        if choices.get("experiment") and typed.keys() & _keys_that_swap(group):
            _drop_leftovers(group, resolved[group], typed)
    invocation = {
        "directory": hydra_config.runtime.cwd,
        "overrides": typed,
        "flags": config_flags(cast(dict[str, Any], OmegaConf.to_container(hydra_config))),
        "plugins": os.environ.get("MIXPIPE_PLUGINS"),
    }
    return resolved | {"invocation": invocation}


def resolve_whole(config: DictConfig) -> dict[str, Any]:
    """As `resolve`, for a config that still has Hydra's own part."""
    HydraConfig.instance().set_config(config)
    task_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return resolve(task_config, config.hydra)


def applied(values: dict[str, Any], words: list[str], keys: Sequence[str]) -> dict[str, Any]:
    """The values under overrides of these keys, for the commands that compose no config."""
    config = OmegaConf.create(values)
    with readable_errors():
        for word in words:
            if not f"{key_of(word)}.".startswith(tuple(f"{key}." for key in keys)):
                raise unknown("key", key_of(word), keys)
            override = OverridesParser.create().parse_override(protect(word, sweeping=False))
            if override.is_sweep_override():
                raise MixpipeError(f"Cannot read {word!r}: give one value, or a list as [a,b].")
            OmegaConf.update(config, override.key_or_group, override.value())
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


@contextmanager
def readable_errors() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's reports into one line each."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise _readable(error) from error
    except ValueError as error:
        if not str(error).startswith("Config group override must be"):
            raise
        raise MixpipeError(
            "A group takes a name, as in dataset=ring, not a number or null."
        ) from error


def _select(config: Any, key: str) -> Any:
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return config


def _keys_that_swap(group: str) -> set[str]:
    return {"family", "algorithm"} if group == "family" else {group}


def _drop_leftovers(group: str, node: dict[str, Any], typed: dict[str, Any]) -> None:
    """Drop what an experiment set for its own plugin, where the one swapped in lacks it."""
    known = {PLUGIN, *signature(registry.available(group)[node[PLUGIN]])}
    for name in node.keys() - known:
        if not any(key.split(".")[:2] == [group, name] for key in typed):
            del node[name]


def _readable(error: Exception) -> MixpipeError:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return unknown(group, name, error.options)
    reason = _first_line(error) or _first_line(error.__cause__)
    if isinstance(error, OverrideParseException):
        if reason.startswith("LexerNoViableAlt"):
            reason = "it holds a character that Hydra accepts only within quotes"
        return MixpipeError(f"Cannot read {error.override.lstrip('+')!r}: {reason}.")
    if reason.startswith("Ambiguous value"):
        return MixpipeError(f"{reason.replace('++', '')}: add -m to sweep, or [ ] for a list.")
    if error.__cause__ and (cause := _first_line(error.__cause__)) != reason:
        reason = f"{reason}: {cause}"
    return MixpipeError(f"{reason}.")


def _first_line(error: BaseException | None) -> str:
    return str(error or "").strip().partition("\n")[0].rstrip(".")
