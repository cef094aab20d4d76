"""`mixpipe -m`: jobs that fail alone, a comparison whatever happens, and a way to go on."""

import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli import comparison, compose, grid, task
from mixpipe.cli.failures import how_to_continue, warn
from mixpipe.cli.job import Job, locations, within
from mixpipe.cli.multirun import FILES, Record
from mixpipe.cli.overrides import key_of, literal
from mixpipe.cli.settings import SWEEP_MARKER, config_flags
from mixpipe.cli.task import SweepCallbacks, Task, is_complete, raise_failure
from mixpipe.core.errors import MixpipeError, counted
from mixpipe.report.ranking import reading_of
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import LOCK_NAME, Ledger, inputs_of, locked, require_free
from mixpipe.store.trace import FINISHED, TRACE_NAME


def start(app: Hydra, config: DictConfig, path: Path, overwrite: bool) -> int:
    """Run a new sweep whose folder is `path`, and compare its jobs."""
    jobs = grid.combinations(app, config) if grid.is_grid(config) else None
    known = grid.examples(app, config) if jobs is None else jobs
    planned = [grid.plan(app, config, number, words) for number, words in enumerate(known)]
    grid.check_metric(config.hydra.sweeper, (job.config for job in planned))
    folders = [] if jobs is None else [path / job.folder for job in planned]
    if len({path, *folders}) <= len(folders):
        raise MixpipeError("hydra.sweep.subdir must give each job a folder of its own.")
    with _leaving_no_empty_folder(path), locked(path):
        _make_room(path, folders, [job.config for job in planned], overwrite)
        record = Record.write(path, config, sweep=secrets.token_hex(6), jobs=jobs)
        if jobs is None:
            record.files.claim(FILES[-1])
        try:
            return _compared(record, lambda: _launch(app, config, Task(record.sweep), jobs))
        except Exception:
            if not record.started():  # The sweeper or the launcher refused its options.
                record.files.remove(SWEEP_MARKER)
                record.files.path.unlink()
            raise


def resume(path: Path, words: list[str]) -> int:
    """Finish a sweep. The `words` say where the data is now, or choose another launcher."""
    launcher = [word for word in words if _is_launchers(word)]
    moved = locations([word for word in words if word not in launcher])
    record = Record.read(path)
    with locked(path):
        started = record.started()
        _require_idle(started)
        record.files.check(*record.files.usual)
        job = _resuming_task(record, started, moved)
        return _compared(record, lambda: _continue(record, started, job, launcher))


def _launch(
    app: Hydra, config: DictConfig, job: Task, jobs: list[list[str]] | None, first: int = 0
) -> None:
    """As `Hydra.multirun`, but with our callbacks, and a grid may start at any job."""
    name, callbacks = config.hydra.job.config_name, SweepCallbacks(config)
    callbacks.on_multirun_start(config, config_name=name)
    context = HydraContext(app.config_loader, callbacks)
    sweeper: Any = Plugins.instance().instantiate_sweeper(
        hydra_context=context, task_function=job, config=config
    )
    if jobs is None:
        sweeper.sweep(OmegaConf.to_container(config.hydra.overrides.task))
    else:
        for batch in sweeper.split_overrides_to_chunks(jobs, sweeper.max_batch_size):
            for outcome in sweeper.launcher.launch(batch, initial_job_idx=first):
                raise_failure(outcome)
            first += len(batch)
    callbacks.on_multirun_end(config, config_name=name)


def _compared(record: Record, run_jobs: Callable[[], None]) -> int:
    path = record.path
    try:
        run_jobs()
    except BaseException as error:
        failure = error
        if killed := isinstance(error, BrokenExecutor):
            failure = MixpipeError("A worker process was killed, perhaps for want of memory.")
        if started := record.started():
            with suppress(OSError):  # The first failure is the one to report.
                comparison.report(path)
        if isinstance(error, KeyboardInterrupt) or (
            started and not isinstance(error, MixpipeError)
        ):
            failure.add_note(how_to_continue(path))
        if killed:
            raise failure from error
        raise
    finally:
        task.loaded.clear()
    jobs = comparison.report(path)
    if failed := [job for job in jobs if job["error"] or job["status"] not in FINISHED]:
        raise MixpipeError(f"{len(failed)} of {len(jobs)} jobs failed. See {path / 'sweep.csv'}.")
    return 0


@contextmanager
def _leaving_no_empty_folder(path: Path) -> Iterator[None]:
    new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        yield
    finally:
        for folder in new_folders:
            _remove_if_empty(folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        if {file.name for file in folder.iterdir()} <= {LOCK_NAME}:
            (folder / LOCK_NAME).unlink(missing_ok=True)
            folder.rmdir()


def _make_room(
    path: Path, folders: list[Path], configs: list[dict[str, Any]], overwrite: bool
) -> None:
    """Refuse the sweep if it would replace what must stay, and remove the files it replaces."""
    if RunFolder(path).holds_run():
        raise MixpipeError(f"{path} already holds a run. Choose another hydra.sweep.dir.")
    own, jobs = Ledger(path, FILES), [RunFolder(folder) for folder in folders]
    new, old, earlier = [own, *(job.files for job in jobs)], [], {}
    with suppress(FileNotFoundError, MixpipeError):
        earlier = Record.read(path).started()
        old = [own, *(job.files for job in earlier.values())]
    _require_idle(earlier)
    # If it fitted nothing, as after a mistyped path, a second try loses nothing.
    if not overwrite and any((job.path / TRACE_NAME).exists() for job in earlier.values()):
        raise MixpipeError(
            f"{path} already holds a sweep. "
            "Choose another folder, `mixpipe resume` it, or add --overwrite."
        )
    spent = {file for ledger in old for file in ledger.written()}
    files = [*spent, *(file for ledger in new for file in (*ledger.usual, *ledger.written()))]
    taken = require_free(files, overwrite, {*chain(*map(inputs_of, configs))}, spent)
    if taken and overwrite:  # A mistyped path must not cost the earlier results.
        readers = {reading_of(each): Job(each) for each in configs}
        while readers:  # One table is in memory at a time.
            readers.popitem()[1].load()
    for file in [*taken, *(ledger.path for ledger in (*old, *new))]:
        file.unlink(missing_ok=True)
    for job in earlier.values():
        for folder in (job.path / "figures" / "_").relative_to(path).parents[:-1]:
            _remove_if_empty(path / folder)


def _require_idle(jobs: dict[int, RunFolder]) -> None:
    """On a cluster, jobs outlive the command that launched them."""
    for folder in filterfalse(is_complete, jobs.values()):
        with locked(folder.path):
            pass


def _is_launchers(word: str) -> bool:
    return key_of(word) == "hydra/launcher" or key_of(word).startswith("hydra.launcher.")


def _resuming_task(record: Record, started: dict[int, RunFolder], moved: dict[str, str]) -> Task:
    configs = [folder.config() for folder in started.values()]
    for key in moved:
        group = key.partition(".")[0]
        chosen = {
            repr([each for each in job if key_of(each) in (key, group)])
            for job in record.jobs or ()
        } or {repr(config["invocation"]["overrides"].get(key)) for config in configs}
        if len(chosen) > 1:
            raise MixpipeError(
                f"The jobs differ in {key}, so one place cannot stand for all. "
                "Put the data back, or resume each job's folder."
            )
    fingerprints = {
        reading_of(config): config["invocation"]["fingerprint"]
        for config in configs
        if "path" in config["dataset"] and "fingerprint" in config["invocation"]
    }
    return Task(record.sweep, moved, fingerprints, record.textbook)


def _continue(
    record: Record, started: dict[int, RunFolder], job: Task, launcher: list[str]
) -> None:
    if record.jobs is None and record.sweep:
        for folder in filterfalse(is_complete, started.values()):
            with locked(folder.path):
                job.finish(folder)
        warn(
            "Only jobs that had started were run. An optimising sweeper's own search cannot be "
            "continued: any trials that it had yet to choose need a new sweep."
        )
        return
    with _composed_again(record, launcher) as (app, config):
        jobs = record.jobs or _combinations_again(app, config, started)
        left = [n for n in range(len(jobs)) if not (n in started and is_complete(started[n]))]
        print(f"{counted(len(left), 'job')} of {len(jobs):,} left to do.")
        for number, folder in started.items():  # Its name may have held a time or a Slurm id.
            name = literal(folder.path.relative_to(record.path).as_posix())
            jobs[number] = [*jobs[number], f"hydra.sweep.subdir={name}"]
        if left:
            # A launcher numbers its jobs in a row. The finished ones among them return at once.
            _launch(app, config, job, jobs[left[0] : left[-1] + 1], left[0])


@contextmanager
def _composed_again(record: Record, launcher: list[str]) -> Iterator[tuple[Hydra, DictConfig]]:
    """The sweep's config, in the directory where it began."""
    words = [*record.hydra["overrides"]["task"], *record.hydra["overrides"]["hydra"]]
    if "hydra/launcher" in map(key_of, launcher):
        words = [word for word in words if not _is_launchers(word)]
    words += [*launcher, f"hydra.sweep.dir={literal(str(record.path))}"]
    flags = config_flags(record.hydra)
    files = filter(None, os.environ.get("MIXPIPE_PLUGINS", "").split(os.pathsep))
    plugins = os.pathsep.join(str(Path(file).expanduser().absolute()) for file in files)
    with (
        env_override({"MIXPIPE_PLUGINS": plugins} if plugins else {}),
        within(record.hydra["runtime"]["cwd"]),
        compose.application(flags.get("--config-path"), flags.get("--config-dir")) as app,
    ):
        name = record.hydra["job"]["config_name"]
        yield app, app.compose_config(name, words, RunMode.MULTIRUN, with_log_configuration=True)


def _combinations_again(
    app: Hydra, config: DictConfig, started: dict[int, RunFolder]
) -> list[list[str]]:
    """Version 0.1.0 kept no list of the jobs, and `shuffle` or `glob` may now give another."""
    jobs = grid.combinations(app, config)
    for number, folder in started.items():
        again = grid.plan(app, config, number, jobs[number]).config if number < len(jobs) else None
        if not again or _typed(again) != _typed(folder.config()):
            raise MixpipeError(
                f"{SWEEP_MARKER} no longer gives the same jobs, so the sweep cannot be continued. "
                f"Resume each job that started, such as {folder.path}."
            )
    return jobs


def _typed(config: dict[str, Any]) -> dict[str, Any]:
    return config["invocation"]["overrides"]
