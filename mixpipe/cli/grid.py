"""A sweep's jobs, as far as they can be known and checked before the first one starts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli import compose
from mixpipe.cli.settings import Reporting
from mixpipe.core.errors import MixpipeError
from mixpipe.report.ranking import AGREEMENTS, SMALLER_IS_BETTER

_DIRECTIONS = {
    "direction": ("minimize", "maximize"),  # Optuna
    "optim.maximize": ("false", "true"),  # Nevergrad
    "ax_config.experiment.minimize": ("true", "false"),  # Ax
}
"""Each sweeper's key, with its values for minimising and for maximising."""


class Planned(NamedTuple):
    config: dict[str, Any]
    folder: Path


def is_grid(config: DictConfig) -> bool:
    """Whether the jobs are every combination of values, and not a sweeper's own choice."""
    return config.hydra.sweeper._target_ == f"{BasicSweeper.__module__}.BasicSweeper"


def combinations(app: Hydra, config: DictConfig) -> list[list[str]]:
    """Each job's overrides."""
    return BasicSweeper.split_arguments(_overrides(app, config), None)[0]


def examples(app: Hydra, config: DictConfig) -> list[list[str]]:
    """Overrides for jobs with each metric and dataset that an optimising sweeper may choose."""
    words = []
    for override in _overrides(app, config):
        root = override.key_or_group.partition(".")[0]
        bears = root in ("sweep_metric", "dataset", "experiment") and override.is_choice_sweep()
        if bears or not override.is_sweep_override():
            words.append(override)
        elif override.is_discrete_sweep():
            first = f"{override.get_key_element()}={next(override.sweep_string_iterator())}"
            words.append(OverridesParser.create().parse_override(first))
    return BasicSweeper.split_arguments(words, None)[0]


def plan(app: Hydra, config: DictConfig, number: int, overrides: list[str]) -> Planned:
    """A job's config and its folder within the sweep's, as a launcher will compose them."""
    job = app.config_loader.load_sweep_config(config, overrides)
    job.hydra.job.id = job.hydra.job.num = number
    resolved = compose.resolve_whole(job)
    return Planned(resolved, Path(str(job.hydra.sweep.subdir)))


def check_metric(sweeper: DictConfig, configs: Iterable[dict[str, Any]]) -> None:
    """Refuse a `sweep_metric` that no job can have, or that the sweeper would read backwards."""
    labelled: dict[str, bool] = {}
    for config in configs:
        metric = config.get("sweep_metric", "bic")
        Reporting(sweep_metric=metric)  # Which checks it.
        # A dataset without that option may have labels of its own.
        labelled[metric] = labelled.get(metric) or bool(config["dataset"].get("label", True))
    for metric, has_labels in labelled.items():
        if metric in AGREEMENTS and not has_labels:
            raise MixpipeError(
                f"sweep_metric={metric} needs known classes. Name their column with dataset.label."
            )
        _check_direction(sweeper, metric)


def _check_direction(sweeper: DictConfig, metric: str) -> None:
    better = "smaller" if metric in SMALLER_IS_BETTER else "larger"
    for key, (minimising, maximising) in _DIRECTIONS.items():
        if (value := OmegaConf.select(sweeper, key)) is None:
            continue
        given = value if OmegaConf.is_list(value) else [value]
        needed = minimising if better == "smaller" else maximising
        if [str(getattr(each, "name", each)).lower() for each in given] != [needed]:
            raise MixpipeError(
                f"A job returns one value, sweep_metric={metric}, and {better} is better. "
                f"Set hydra.sweeper.{key}={needed}, or choose another sweep_metric."
            )


def _overrides(app: Hydra, config: DictConfig) -> list[Override]:
    words = [f"{key}={value}" for key, value in (config.hydra.sweeper.get("params") or {}).items()]
    typed: Any = OmegaConf.to_container(config.hydra.overrides.task)
    return OverridesParser.create(app.config_loader).parse_overrides([*words, *typed])
