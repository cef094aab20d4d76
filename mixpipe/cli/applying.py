"""What the commands that put a fitted model to use have in common."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from mixpipe.cli.failures import Parser
from mixpipe.cli.settings import SWEEP_MARKER
from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import folded
from mixpipe.fitting.model import Model
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import inputs_of, require_free
from mixpipe.store.models import fit_from_tree
from mixpipe.store.trace import locate, read_finished


def parser_of(command: str, description: str) -> Parser:
    parser = Parser(f"mixpipe {command}", description=description)
    parser.add_argument("model", metavar="RUN_DIR", type=Path, help="or a saved model's file")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a .csv, .tsv, .xlsx or .parquet"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace it if it exists")
    return parser


def load_model(arguments: Namespace, *sources: Path) -> Model:
    """The model, once it is certain that the output will replace nothing that must stay."""
    path = arguments.model
    if (path / SWEEP_MARKER).exists():
        raise MixpipeError(f"{path} is a sweep. Name one of its jobs, such as {path / '0'}.")
    model, inputs = fit_from_tree(read_finished(path)["model"]).model, [*sources, locate(path)]
    if config := run_config(path):
        inputs += [*inputs_of(config), *RunFolder(locate(path).parent).files.written()]
    require_free([arguments.output.expanduser()], arguments.overwrite, filter(Path.exists, inputs))
    return model


def run_config(path: Path) -> dict[str, Any]:
    """Empty for a saved model."""
    folder = locate(path).parent
    is_run = locate(folder) == locate(path) and (folder / "config.yaml").is_file()
    return RunFolder(folder).config() if is_run else {}


def unused(names: list[str], taken: Sequence[str]) -> list[str]:
    """The names, all with one suffix if any of them is taken."""
    known = set(map(folded, taken))
    tries = ([f"{name}_{n}" if n > 1 else name for name in names] for n in count(1))
    return next(attempt for attempt in tries if known.isdisjoint(attempt))
