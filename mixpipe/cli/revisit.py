"""`mixpipe resume` and `mixpipe plot`: the commands that return to a run's folder."""

from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from mixpipe.cli import comparison, display
from mixpipe.cli.compose import readable_errors
from mixpipe.cli.failures import Parser, resumable
from mixpipe.cli.figures import Figures
from mixpipe.cli.job import Job
from mixpipe.cli.overrides import key_of, protect
from mixpipe.cli.settings import FINISHED, Reporting
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.store.folder import RunFolder

VIZ_KEYS = ("viz", "viz_options")


def resume(words: list[str]) -> int:
    parser = Parser("mixpipe resume", description="Continue a run from its last checkpoint.")
    parser.add_argument("path", metavar="RUN_DIR", type=Path)
    path = parser.parse_args(words).path.absolute()
    if (path / comparison.SWEEP_MARKER).exists():
        raise MixpipeError(f"{path} is a sweep. Resume one of its jobs, such as {path / '0'}.")
    folder = RunFolder(path)
    config, summary = folder.config(), folder.summary()
    if "invocation" not in config:
        raise MixpipeError(f"{path} does not hold a run of the mixpipe command.")
    with resumable(path):
        if summary and summary["status"] in FINISHED:
            print("This run has already finished.")
            display.result(summary, folder)
            _draw(folder, {key: config[key] for key in VIZ_KEYS if key in config})
        else:
            Job(config).run(folder)
    return 0


def plot(words: list[str]) -> int:
    parser = Parser("mixpipe plot", description="Redo a run's or a sweep's figures and report.")
    parser.add_argument("path", metavar="RUN_DIR", type=Path)
    parser.add_argument("overrides", metavar="viz=...", nargs="*", help="viz and viz_options keys")
    arguments = parser.parse_args(words)
    path = arguments.path.absolute()
    if (path / comparison.SWEEP_MARKER).exists():
        comparison.report(path)
        return 0
    folder = RunFolder(path)
    _draw(folder, _choices(folder.trace().config.get("viz_options"), arguments.overrides))
    return 0


def _choices(stored_options: Any, words: list[str]) -> dict[str, Any]:
    """The run's own `viz_options`, under what was typed."""
    config = OmegaConf.create({"viz_options": stored_options})
    with readable_errors():
        for word in words:
            if (key := key_of(word).partition(".")[0]) not in VIZ_KEYS:
                raise unknown("key", key, VIZ_KEYS)
            override = OverridesParser.create().parse_override(protect(word, sweeping=False))
            if override.is_sweep_override():
                raise MixpipeError(f"Cannot read {word!r}: write a list as [a,b].")
            OmegaConf.update(config, override.key_or_group, override.value())
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def _draw(folder: RunFolder, choices: dict[str, Any]) -> None:
    figures = Figures(Reporting(**choices))
    with display.drawing():
        drawn = figures.draw(folder)
    figures_too = f" and drew {len(drawn)} files" if drawn else ""
    print(f"Wrote the report{figures_too} in {folder.path}")
