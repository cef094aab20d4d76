"""One run of a resolved config: load, fit, draw, report."""

from contextlib import AbstractContextManager, ExitStack, chdir, nullcontext, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from mixpipe.cli import display
from mixpipe.cli.failures import describe
from mixpipe.cli.figures import Figures
from mixpipe.cli.settings import GROUPS, PLUGIN, Reporting, check_owners, root_options
from mixpipe.core import registry
from mixpipe.core.conditional import named_columns
from mixpipe.core.data import Data
from mixpipe.core.errors import unknown
from mixpipe.core.options import signature
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import inputs_of, require_free
from mixpipe.store.trace import FINISHED

LOCATIONS = ("dataset.path", "dataset.root", "dataset.scratch", "backend.address")
"""The keys that say where things are, and not what is fitted."""


class Job:
    """A checked config, with its plugins made. Creating one writes nothing and loads no data."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        values = {key: config[key] for key in config if key not in (*GROUPS, "invocation")}
        for key in values.keys() - root_options().keys():
            raise unknown("key", key, [*GROUPS, *root_options()])
        reporting = {key: values.pop(key) for key in signature(Reporting) if key in values}
        self.figures = Figures(Reporting(**reporting))
        self.holds_out = reporting.get("sweep_metric") == "held_out"
        plugins = {group: _create(group, **config[group]) for group in GROUPS}
        self.dataset = plugins.pop("dataset")
        self.plan = Plan(**plugins, **values)
        if self.plan.covariates and hasattr(self.dataset, "including"):
            self.dataset = self.dataset.including([*map(str, self.plan.covariates)])
        if (named := named_columns(self.plan.family)) and hasattr(self.dataset, "only"):
            self.dataset = self.dataset.only(named)
        self.data: Data | None = None
        self.began = perf_counter()

    def run(
        self, folder: RunFolder, quiet: bool = False, loaded: dict[str, Data] | None = None
    ) -> dict[str, Any]:
        """Fit, or continue from the folder's checkpoint, then draw. Returns the summary.

        `loaded` carries a file's rows from one job to the next.
        """
        folder.files.check(*folder.files.usual)  # Now, and not after the fit.
        require_free(folder.files.written(), True, inputs_of(self.config))
        with ExitStack() as stack:
            try:
                with within(self.config["invocation"]["directory"]):
                    data = stack.enter_context(self.plan.backend.hosting(self.load(loaded)))
            except Exception as error:
                if "path" in self.config["dataset"] and "fingerprint" in self.config["invocation"]:
                    error.add_note("If the data has moved, resume with dataset.path=NEW.")
                with suppress(OSError):  # The first failure is the one to report.
                    folder.record_failure(describe(error))
                raise
            loading_seconds = perf_counter() - self.began
            if data.reading and not quiet:
                print(*data.reading, sep="\n", end="\n\n", flush=True)
            number = self.config["invocation"].get("job")
            with nullcontext(display.job_lines(number)) if quiet else display.fitting() as watch:
                summary = folder.fit(
                    data, self.plan, watch, loading_seconds, self.config, self.holds_out
                )
        if not quiet:
            display.result(summary, folder)
        started = perf_counter()
        with nullcontext() if quiet else display.drawing():
            drawn = self.figures.draw(folder)
        if drawn:
            folder.record_seconds(drawing=perf_counter() - started)
        summary = folder.summary() or summary
        if not quiet:
            display.footer(summary, folder.path)
        return summary

    def load(self, loaded: dict[str, Data] | None = None) -> Data:
        self.data = self._load(loaded) if self.data is None else self.data
        return self.data

    def _load(self, loaded: dict[str, Data] | None) -> Data:
        if self.plan.backend.distributed and hasattr(self.dataset, "locate"):
            return self.dataset.locate()
        if loaded is None or not getattr(self.dataset, "reusable", False):
            return self.dataset.load()
        wanted = self.plan.covariates, named_columns(self.plan.family)
        if (key := repr((self.config["dataset"], wanted))) not in loaded:
            loaded.clear()
            loaded[key] = self.dataset.load()
        return loaded[key]


def within(directory: str) -> AbstractContextManager[None]:
    """Where the command was typed, so that relative paths mean what they meant then."""
    return chdir(directory) if Path(directory).is_dir() else nullcontext()


def finished_summary(folder: RunFolder) -> dict[str, Any] | None:
    summary = folder.summary()
    return summary if summary and summary["status"] in FINISHED else None


def locations(words: list[str]) -> dict[str, str]:
    """Where things are now, from the words given to `resume`."""
    moved = {}
    for key, _, location in (word.partition("=") for word in words):
        if key not in LOCATIONS:
            raise unknown("key to change on resume:", key, LOCATIONS)
        is_path = key.startswith("dataset.")
        moved[key] = str(Path(location).expanduser().absolute()) if is_path else location
    return moved


def relocated(config: dict[str, Any], moved: dict[str, str]) -> dict[str, Any]:
    for key, location in moved.items():
        group, option = key.split(".")
        config[group][option] = config["invocation"].setdefault("moved", {})[key] = location
    return config


def _create(group: str, /, **options: Any) -> Any:
    plugin = options.pop(PLUGIN)
    check_owners(group, plugin, options)
    return registry.create(group, plugin, options)
