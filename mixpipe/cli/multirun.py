"""multirun.yaml: Hydra's record of a sweep, with what `resume` needs to finish it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli.settings import SWEEP_MARKER, config_flags
from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import write_atomically
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import Ledger
from mixpipe.store.releases import as_today, is_old_config

FILES = (SWEEP_MARKER, "sweep.csv", "sweep.png", "report.html", "optimization_results.yaml")
"""What a sweep writes beside its jobs. The last is an optimising sweeper's."""


@dataclass
class Record:
    path: Path
    """The sweep's folder."""
    hydra: dict[str, Any]
    """Hydra's own part of the config, not resolved."""
    sweep: str | None = None
    """An id, which tells its jobs from other runs under the folder. Version 0.1.0 gave none."""
    jobs: list[list[str]] | None = None
    """Each job's overrides, if they were known at the start."""
    textbook: bool = False
    """Whether it began when `family=auto` was the textbook model."""

    @property
    def files(self) -> Ledger:
        return Ledger(self.path, FILES)

    @classmethod
    def read(cls, path: Path) -> "Record":
        file = path / SWEEP_MARKER
        try:
            stored = msgspec.yaml.decode(file.read_bytes())
            if "dataset" in stored["hydra"]["runtime"]["choices"]:
                textbook = is_old_config(stored)
                return cls(path, stored["hydra"], **stored.get("invocation", {}), textbook=textbook)
        except (msgspec.DecodeError, KeyError, TypeError):
            pass
        raise MixpipeError(f"{file} is damaged, or is not the record of a mixpipe sweep.")

    @classmethod
    def write(cls, path: Path, config: DictConfig, **invocation: Any) -> "Record":
        """Without the paths of the sweep's own folder and of the installed package."""
        stored: Any = OmegaConf.to_container(config, enum_to_str=True)
        hydra = stored["hydra"]
        needed = config_flags(hydra).values()
        for source in hydra["runtime"]["config_sources"]:
            if Path(source["path"]).is_absolute() and source["path"] not in needed:
                source["path"] = ""
        hydra["sweep"]["dir"] = hydra["run"]["dir"] = "."
        hydra["overrides"]["hydra"] = [
            word
            for word in hydra["overrides"]["hydra"]
            if not word.lstrip("+").startswith(("hydra.sweep.dir=", "hydra.run.dir="))
        ]
        text = msgspec.yaml.encode(as_today(stored) | {"invocation": invocation})
        write_atomically(Ledger(path, FILES).claim(SWEEP_MARKER), text)
        return cls(path, hydra, **invocation)

    def started(self) -> dict[int, RunFolder]:
        """The jobs that have a folder, in the order of their numbers."""
        found = {}
        for file in self.path.glob("**/config.yaml"):
            folder = RunFolder(file.parent)
            invocation = folder.config().get("invocation", {}) if folder.holds_run() else {}
            if "job" in invocation and invocation.get("sweep") == self.sweep:
                found[invocation["job"]] = folder
        return dict(sorted(found.items()))
