"""`mixpipe predict` and `mixpipe sample`: the commands that put a fitted model to use."""

import sys
import warnings
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from mixpipe.cli.comparison import SWEEP_MARKER
from mixpipe.cli.compose import readable_errors
from mixpipe.cli.failures import Parser
from mixpipe.cli.overrides import key_of, protect
from mixpipe.cli.settings import PLUGIN
from mixpipe.cli.spreadsheet import Text, check_output, write_table
from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.frames import decode_frame
from mixpipe.datasets.table import Table
from mixpipe.datasets.table.grid import folded
from mixpipe.model import Model
from mixpipe.store.folder import RunFolder
from mixpipe.store.hdf5 import read_tree
from mixpipe.store.models import fit_from_tree
from mixpipe.store.trace import locate

READING = ("missing", "sheet", "header", "skip", "separator", "decimal", "encoding")


def predict(words: list[str]) -> int:
    parser = _parser("predict", "Copy a file, adding each row's component and probabilities.")
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "options", metavar="dataset.OPTION=...", nargs="*", default=[], help=", ".join(READING)
    )
    arguments = parser.parse_intermixed_args(words)
    source, output = arguments.file.expanduser(), arguments.output.expanduser()
    check_output(output)
    if output.exists() and source.exists() and output.samefile(source):
        raise MixpipeError(f"{output} is the file to be read. Choose another name for -o.")
    model = _load(arguments.model)
    options = _run_options(arguments.model, source) | _typed_options(arguments.options)
    table: Table = registry.create("dataset", "table", options | {"path": str(source)})
    grid = table.read()
    check_output(output, len(grid.cells))
    with warnings.catch_warnings(record=True, action="always") as caught:
        rows = table.rows_for(grid, model.family.columns, model.family.levels)
    for warning in caught:
        print(f"Warning: {warning.message}", file=sys.stderr)
    shares, log_density = np.empty((len(rows), model.n_components)), np.empty(len(rows))
    for block in model.assign(rows):
        shares[block.rows], log_density[block.rows] = block.responsibilities, block.log_density
    added = ["component", *(f"p{k}" for k in range(model.n_components)), "log_density"]
    added = _unused(added, grid.names)
    own = [cells for _, cells in grid.cells.items()]
    if grid.originals is not None and output.suffix.lower() == ".xlsx":
        marked = (
            [Text(cell) if isinstance(cell, str) else cell for cell in cells]
            for _, cells in grid.originals.items()
        )
        own = [pd.Series(cells, dtype=object) for cells in marked]
    results = [shares.argmax(axis=1), *shares.round(10).T, log_density]
    # A spreadsheet that saves semicolons or decimal commas expects them back.
    separator = ";" if grid.separator == ";" or grid.decimal == "," else ","
    write_table(output, [*grid.names, *added], [*own, *results], separator, grid.decimal)
    notes = f" ({'; '.join(grid.notes)})" if grid.notes else ""
    print(f"Read {source}{notes}")
    print(f"Wrote {len(rows):,} rows to {output}, adding {added[0]} ... {added[-1]}")
    return 0


def sample(words: list[str]) -> int:
    parser = _parser("sample", "Draw new rows from a fitted model.")
    parser.add_argument("-n", "--n-rows", type=int, default=1000, help="by default 1000")
    parser.add_argument("--seed", type=int, default=0, help="by default 0")
    arguments = parser.parse_args(words)
    if arguments.n_rows < 1 or arguments.seed < 0:
        parser.error("-n must be at least 1, and --seed at least 0")
    output = arguments.output.expanduser()
    check_output(output, arguments.n_rows)
    model = _load(arguments.model)
    rows, components = model.sample(arguments.n_rows, np.random.default_rng(arguments.seed))
    names = model.family.columns
    drawn = [cells for _, cells in decode_frame(rows, names, model.family.levels).items()]
    write_table(output, [*names, *_unused(["component"], names)], [*drawn, components])
    print(f"Wrote {len(rows):,} rows to {output}")
    return 0


def _parser(command: str, description: str) -> Parser:
    parser = Parser(f"mixpipe {command}", description=description)
    parser.add_argument("model", metavar="RUN_DIR", type=Path, help="or a saved model's file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .csv, .tsv or .xlsx")
    return parser


def _load(path: Path) -> Model:
    if (path / SWEEP_MARKER).exists():
        raise MixpipeError(f"{path} is a sweep. Name one of its jobs, such as {path / '0'}.")
    return fit_from_tree(read_tree(locate(path))["model"]).model


def _run_options(path: Path, source: Path) -> dict[str, Any]:
    """What meant missing in the run still does; its other options suit only its own file."""
    folder = locate(path).parent
    if locate(folder) != locate(path) or not (folder / "config.yaml").is_file():
        return {}
    config = RunFolder(folder).config()
    dataset = config.get("dataset", {})
    if dataset.get(PLUGIN) != "table":
        return {}
    fitted = Path(config["invocation"]["directory"], Path(dataset["path"]).expanduser())
    names = READING if fitted.resolve() == source.resolve() else ("missing",)
    return {name: dataset[name] for name in (*names, "columns") if name in dataset}


def _typed_options(words: list[str]) -> dict[str, Any]:
    keys, options = [f"dataset.{name}" for name in READING], OmegaConf.create()
    with readable_errors():
        for word in words:
            if (key := key_of(word)) not in keys:
                raise unknown("option", key, keys)
            override = OverridesParser.create().parse_override(protect(word, sweeping=False))
            if override.is_sweep_override():
                raise MixpipeError(f"Cannot read {word!r}: give one value.")
            options[key.partition(".")[2]] = override.value()
        return dict(OmegaConf.to_container(options, resolve=True))  # type: ignore[arg-type]


def _unused(names: list[str], taken: Sequence[str]) -> list[str]:
    """The names, all with one suffix if any of them is taken."""
    known = set(map(folded, taken))
    tries = ([f"{name}_{n}" if n > 1 else name for name in names] for n in count(1))
    return next(attempt for attempt in tries if known.isdisjoint(attempt))
