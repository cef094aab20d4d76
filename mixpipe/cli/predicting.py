"""`mixpipe predict`: a copy of a file, with each row's component."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mixpipe.cli.applying import load_model, parser_of, run_config, unused
from mixpipe.cli.copying import copier
from mixpipe.cli.failures import warn
from mixpipe.cli.settings import PLUGIN
from mixpipe.cli.spreadsheet import Block, check_output, write_table
from mixpipe.core import registry
from mixpipe.core.data import ColumnNote
from mixpipe.core.errors import MixpipeError, counted
from mixpipe.core.frames import folded
from mixpipe.core.types import Array
from mixpipe.datasets.table import Table
from mixpipe.datasets.table.loading import open_file
from mixpipe.datasets.table.matching import matched
from mixpipe.datasets.table.reader import Reader
from mixpipe.mixing import Known
from mixpipe.store.assignments import (
    assigned,
    assigned_names,
    joined,
)
from mixpipe.store.folder import RunFolder
from mixpipe.store.trace import locate

READING = ("missing", "sheet", "header", "skip", "separator", "decimal", "encoding", "max_memory")
OPTIONS = (*READING, "known")


def predict(words: list[str]) -> int:
    parser = parser_of("predict", "Copy a file, adding each row's component and probabilities.")
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "options", metavar="dataset.OPTION=...", nargs="*", default=[], help=", ".join(OPTIONS)
    )
    arguments = parser.parse_intermixed_args(words)
    source, output = arguments.file.expanduser(), arguments.output.expanduser()
    check_output(output)
    model = load_model(arguments, source)
    family, typed = model.family, _typed_options(arguments.options)
    if typed.get("known") and model.classes is None:
        raise MixpipeError("This model has no known classes; leave out dataset.known.")
    options = _run_options(arguments.model, source) | typed | {"path": str(source)}
    table: Table = registry.create("dataset", "table", options)
    modelled = () if family.parts[0].is_conditional else family.family.columns
    table = table.including([name for name in family.columns if name not in modelled])
    file = open_file(table)
    if "known" not in typed and folded(table.known or "") not in map(folded, file.names):
        table.known = None
    reader, notes = Reader(file, table), _run_notes(arguments.model)
    conversion = matched(reader, family.columns, family.levels, model.classes, notes)
    added, known = unused([*assigned_names(model), "log_density"], file.names), family.term(Known)
    added += unused(["class"], file.names) * bool(known)
    # A spreadsheet that saves semicolons or decimal commas expects them back.
    decimal = reader.decimal or "."
    separator = ";" if file.separator == ";" or decimal == "," else ","
    copied = copier(file, output, decimal)

    def blocks() -> Iterator[Block]:
        for batch in file.batches(range(len(file.names))):
            check_output(output, batch.rows[-1] + 1)
            rows = conversion.piece([conversion.values(batch)]).rows
            family.check_rows(rows, batch.rows[0])
            own = copied(batch)
            # Noise takes the rows beyond its box, but has no density to give them.
            exact = None if model.noise_weight is None else model.log_density(rows)
            for block in joined(model.assign(rows)):
                log_density = block.log_density if exact is None else exact[block.rows]
                classes = [_classes(known, block.responsibilities)] if known else []
                yield [*(each[block.rows] for each in own), *assigned(block), log_density, *classes]

    with warnings.catch_warnings(record=True, action="always") as caught:
        n_rows = write_table(output, [*file.names, *added], blocks(), separator, decimal)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)
    print(f"Read {source}" + f" ({'; '.join(file.notes)})" * bool(file.notes))
    if table.known:
        print(f"Rows with a class in {table.known!r} keep it; dataset.known=null ignores them.")
    print(f"Wrote {counted(n_rows, 'row')} to {output}, adding {added[0]} ... {added[-1]}")
    return 0


def _classes(known: Known, found: Array) -> pa.Array:
    """Each row's likeliest class, unless the noise or a component of no class is likelier."""
    best = np.hstack([known.by_class(found), found[:, len(known.owners) :]]).argmax(axis=1)
    return pa.array(known.classes).take(pa.array(best, mask=best >= len(known.classes)))


def _run_options(path: Path, source: Path) -> dict[str, Any]:
    """What the run called missing or known still is; its other options suit only its own file."""
    config = run_config(path)
    dataset = config.get("dataset", {})
    if dataset.get(PLUGIN) != "table":
        return {}
    fitted = Path(config["invocation"]["directory"], Path(dataset["path"]).expanduser())
    names = READING if fitted.resolve() == source.resolve() else ("missing",)
    return {name: dataset[name] for name in (*names, "columns", "known") if name in dataset}


def _run_notes(path: Path) -> dict[str, ColumnNote]:
    summary = RunFolder(locate(path).parent).summary() if run_config(path) else None
    notes = (summary or {}).get("column_notes") or {}
    return {name: ColumnNote(**note) for name, note in notes.items()}


def _typed_options(words: list[str]) -> dict[str, Any]:
    if not words:
        return {}
    from mixpipe.cli import compose  # Hydra is slow to import.

    return compose.applied({}, words, [f"dataset.{name}" for name in OPTIONS])["dataset"]
