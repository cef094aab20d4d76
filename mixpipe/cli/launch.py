"""`mixpipe KEY=VALUE ...`: one run, a sweep, or one of Hydra's own reports."""

from importlib.metadata import version
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli import compose, sweep
from mixpipe.cli.failures import resumable
from mixpipe.cli.flags import complete, parser
from mixpipe.cli.job import Job
from mixpipe.cli.overrides import literal, protect
from mixpipe.cli.settings import SWEEP_MARKER
from mixpipe.cli.task import raise_failure
from mixpipe.core.errors import MixpipeError
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import locked


def launch(words: list[str]) -> int:
    # `hydra.main` makes a run's folder before its config can be checked, and prints tracebacks.
    if "--version" in words:
        print(f"mixpipe {version('mixpipe')}")
        return 0
    flags = parser().parse_intermixed_args(words)
    if flags.experimental_rerun:
        raise MixpipeError("--experimental-rerun is not supported; use `mixpipe resume RUN_DIR`.")
    sweeping = flags.multirun or "hydra.mode=MULTIRUN" in flags.overrides
    flags.overrides = [protect(word, sweeping) for word in flags.overrides]
    name = flags.config_name or "config"
    with compose.application(flags.config_path, flags.config_dir) as app:
        if flags.shell_completion:
            complete(app, name, flags.overrides)
            return 0
        compose.check_keys(app, flags.overrides)
        if flags.hydra_help:
            app.hydra_help(name, parser(), flags)
        elif flags.cfg:
            app.show_cfg(name, flags.overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            app.show_info(flags.info, name, flags.overrides)
        else:
            return _start(app, name, flags.overrides, sweeping, flags.overwrite)
        return 0


def _start(app: Hydra, name: str, overrides: list[str], sweeping: bool, overwrite: bool) -> int:
    # A config may itself ask for a sweep, so this first reading allows one.
    config = app.compose_config(name, overrides, RunMode.MULTIRUN, validate_sweep_overrides=False)
    sweeping = sweeping or config.hydra.mode == RunMode.MULTIRUN
    HydraConfig.instance().set_config(config)
    key, mode = (
        ("hydra.sweep.dir", RunMode.MULTIRUN) if sweeping else ("hydra.run.dir", RunMode.RUN)
    )
    path = Path(str(OmegaConf.select(config, key))).expanduser().absolute()
    # Each later composition must arrive at the same time and id.
    overrides = [*overrides, f"{key}={literal(str(path))}", f"hydra.mode={mode.name}"]
    config = app.compose_config(name, overrides, mode, with_log_configuration=True)
    return (sweep.start if sweeping else _run)(app, config, path, overwrite)


def _run(app: Hydra, config: DictConfig, path: Path, overwrite: bool) -> int:
    resolved = compose.resolve_whole(config)
    job, folder, callbacks = Job(resolved), RunFolder(path), Callbacks(config)
    with locked(path):
        if (path / SWEEP_MARKER).exists():
            raise MixpipeError(f"{path} already holds a sweep. Choose another hydra.run.dir.")
        if folder.in_the_way(resolved, overwrite) and overwrite:
            with job.plan.backend.hosting(job.load()):  # A typo must not cost the earlier run.
                pass
        folder.create(resolved, overwrite)
        # As `Hydra.run`, which would add a line of its own to each error.
        name = config.hydra.job.config_name
        context = HydraContext(app.config_loader, callbacks)
        callbacks.on_run_start(config, config_name=name)
        with resumable(path):
            outcome = run_job(lambda _: job.run(folder), config, "hydra.run.dir", None, context)
            callbacks.on_run_end(config, config_name=name, job_return=outcome)
            raise_failure(outcome)
    return 0
