from hydra._internal.config_loader_impl import ConfigLoaderImpl
from omegaconf import OmegaConf

from mixpipe.cli.loader import SweepLoader


def test_each_job_gets_the_config_that_hydra_would_compose(cli, monkeypatch):
    load, agreed = SweepLoader.load_sweep_config, {}

    def compare(self, master_config, sweep_overrides):
        config = load(self, master_config, sweep_overrides)
        if (key := tuple(sweep_overrides)) not in agreed:
            expected = ConfigLoaderImpl.load_sweep_config(self, master_config, sweep_overrides)
            agreed[key] = OmegaConf.to_container(config) == OmegaConf.to_container(expected)
        return config

    monkeypatch.setattr(SweepLoader, "load_sweep_config", compare)
    words = "-m seed=1,2 algorithm.max_iter=2 algorithm=em_gaussian,vbem n_components=2 viz=none"
    assert cli(*words.split()).status == 0
    assert list(agreed.values()) == [True] * 4
