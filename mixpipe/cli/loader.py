"""Hydra composes each job's config twice, which takes longer than a small fit."""

import pickle
from functools import cache
from itertools import compress

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig


class SweepLoader(ConfigLoaderImpl):
    """Composes once for each choice of groups, and sets each job's values in a copy."""

    def __init__(self, config_search_path: ConfigSearchPath) -> None:
        super().__init__(config_search_path)
        self.composed: dict[tuple[str, ...], bytes] = {}
        """Pickled, because loading is several times quicker than `deepcopy`."""

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        overrides = list(map(_parsed, sweep_overrides))
        is_value = list(map(self._sets_a_value, overrides))
        choices = tuple(w for w, value in zip(sweep_overrides, is_value, strict=True) if not value)
        if choices not in self.composed:
            composed = super().load_sweep_config(master_config, list(choices))
            self.composed[choices] = pickle.dumps(composed)
        config = pickle.loads(self.composed[choices])
        self._apply_overrides_to_config(list(compress(overrides, is_value)), config)
        own = [override for override in overrides if not override.is_hydra_override()]
        config.hydra.overrides.task = [override.input_line for override in own]
        naming = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(own, **naming)
        return config

    def _sets_a_value(self, override: Override) -> bool:
        if override.is_hydra_override():
            return False
        is_group = self.repository.group_exists(override.key_or_group)
        return not is_group or isinstance(override.value(), dict)


@cache
def _parsed(word: str) -> Override:
    return OverridesParser.create().parse_override(word)
