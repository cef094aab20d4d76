"""From the `viz` and `viz_options` keys to a run's figures and report."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mixpipe.cli.failures import describe, warn
from mixpipe.cli.settings import Reporting
from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError
from mixpipe.store.folder import DRAWING_ERROR, RunFolder
from mixpipe.store.privacy import without_paths
from mixpipe.store.trace import Trace


class Figures:
    """The chosen visualisations. They are made at once, so that a typo costs no fit."""

    def __init__(self, reporting: Reporting) -> None:
        names = [reporting.viz] if isinstance(reporting.viz, str) else reporting.viz or []
        self.automatic = "auto" in names
        self.options = reporting.viz_options or {}
        self.named = {name: self._create(name) for name in names if name not in ("auto", "none")}
        for name in self.options:
            self._create(name)

    def draw(self, folder: RunFolder) -> list[Path]:
        """Write the figures, then the report, which is worth having even if they fail."""
        from mixpipe.report.run import write_run_page

        trace = folder.trace()
        config = folder.config() if (folder.path / "config.yaml").exists() else trace.config
        try:
            drawn = self._draw(folder, trace)
        except Exception as error:
            with suppress(OSError, MixpipeError):
                problem = without_paths(describe(error), config, folder.path.absolute())
                if folder.summary():
                    folder.files.claim(DRAWING_ERROR).write_text(problem, encoding="utf-8")
                write_run_page(folder, trace, problem)
            raise
        if drawn:
            folder.files.remove(DRAWING_ERROR)
        write_run_page(folder, trace)
        return drawn

    def _draw(self, folder: RunFolder, trace: Trace) -> list[Path]:
        from mixpipe import viz

        if not (self.automatic or self.named):
            return []
        if self.automatic and not self.options:
            return viz.draw(trace, folder.path)
        plugins = self.named
        if self.automatic:
            plugins = {name: self._create(name) for name in registry.available("visualisation")}
        suitable = {name: plugin for name, plugin in plugins.items() if plugin.suits(trace)}
        for name in self.named.keys() - suitable.keys():
            warn(f"viz={name} does not suit this data and model, and was left out.")
        return viz.draw(trace, folder.path, list(suitable.values())) if suitable else []

    def _create(self, name: str) -> Any:
        return registry.create("visualisation", name, self.options.get(name), f"viz_options.{name}")
