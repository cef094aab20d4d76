"""`mixpipe KEY=VALUE ...`: one run, a sweep, or one of Hydra's own reports."""

from argparse import Namespace
from importlib.metadata import version
from pathlib import Path

import hydra.version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli import compose, sweep
from mixpipe.cli.failures import Parser, exit_status, resumable
from mixpipe.cli.job import Job
from mixpipe.cli.loader import SweepLoader
from mixpipe.cli.overrides import literal, protect
from mixpipe.cli.settings import CONFIG_FOLDER, SWEEP_MARKER
from mixpipe.core.errors import MixpipeError
from mixpipe.store.folder import RunFolder


def launch(words: list[str]) -> int:
    # `hydra.main` makes a run's folder before its config can be checked, and prints tracebacks.
    parser = Parser("mixpipe", parents=[get_args_parser()], add_help=False)
    if "--version" in words:
        print(f"mixpipe {version('mixpipe')}")
        return 0
    flags = parser.parse_intermixed_args(words)
    if flags.experimental_rerun:
        raise MixpipeError("--experimental-rerun is not supported; use `mixpipe resume RUN_DIR`.")
    sweeping = flags.multirun or "hydra.mode=MULTIRUN" in flags.overrides
    flags.overrides = [protect(word, sweeping) for word in flags.overrides]
    name = flags.config_name or "config"
    try:
        with compose.readable_errors():
            app = _create_app(flags)
            if flags.shell_completion:
                app.shell_completion(name, flags.overrides)
                return 0
            compose.check_keys(app, flags.overrides)
            if flags.hydra_help:
                app.hydra_help(name, get_args_parser(), flags)
            elif flags.cfg:
                app.show_cfg(name, flags.overrides, flags.cfg, flags.package, flags.resolve)
            elif flags.info:
                app.show_info(flags.info, name, flags.overrides)
            else:
                return _start(app, name, flags.overrides, sweeping)
            return 0
    finally:
        GlobalHydra.instance().clear()


def _create_app(flags: Namespace) -> Hydra:
    hydra.version.setbase("1.3")
    compose.store_configs()
    main_folder = Path(flags.config_path or CONFIG_FOLDER).absolute()
    search_path = create_config_search_path(f"file://{main_folder}")
    # A user's own root config can still build on the packaged one.
    others = {"config-dir": flags.config_dir, "mixpipe": flags.config_path and CONFIG_FOLDER}
    for provider, folder in ((name, Path(path)) for name, path in others.items() if path):
        if not folder.is_dir():
            raise MixpipeError(f"There is no config folder {folder}.")
        search_path.prepend(provider, f"file://{folder.absolute()}", SearchPathQuery("schema"))
    app = Hydra("mixpipe", SweepLoader(search_path))
    GlobalHydra.instance().initialize(app)
    return app


def _start(app: Hydra, name: str, overrides: list[str], sweeping: bool) -> int:
    # A config may itself ask for a sweep, so this first reading allows one.
    config = app.compose_config(name, overrides, RunMode.MULTIRUN, validate_sweep_overrides=False)
    sweeping = sweeping or config.hydra.mode == RunMode.MULTIRUN
    HydraConfig.instance().set_config(config)
    key = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
    path = Path(str(OmegaConf.select(config, key))).expanduser().absolute()
    if (path / SWEEP_MARKER).exists() or (sweeping and any(path.glob("**/config.yaml"))):
        raise MixpipeError(f"{path} already holds results. Choose another {key}.")
    # Hydra composes again, and must arrive at the same time and id.
    mode = "MULTIRUN" if sweeping else "RUN"
    overrides = [*overrides, f"{key}={literal(str(path))}", f"hydra.mode={mode}"]
    if sweeping:
        return sweep.run(lambda: app.multirun(name, sweep.run_job, overrides), path)
    return _run(app, name, overrides, config, path)


def _run(app: Hydra, name: str, overrides: list[str], config: DictConfig, path: Path) -> int:
    parsed = OverridesParser.create().parse_overrides(overrides)
    ConfigLoaderImpl.validate_sweep_overrides_legal(parsed, RunMode.RUN, from_shell=True)
    task_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    resolved = compose.resolve(task_config, config.hydra)
    job = Job(resolved)
    folder = RunFolder(path)
    folder.create(resolved)

    def task() -> int:
        with resumable(path):
            job.run(folder)
        return 0

    return app.run(name, lambda _: exit_status(task), overrides).return_value
