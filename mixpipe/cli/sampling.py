"""`mixpipe sample`: new rows from a fitted model."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mixpipe.cli.applying import load_model, parser_of, unused
from mixpipe.cli.spreadsheet import Block, check_output, write_table
from mixpipe.core.errors import counted
from mixpipe.fitting.model import Model
from mixpipe.store.delimited import BLOCK_CELLS


def sample(words: list[str]) -> int:
    parser = parser_of("sample", "Draw new rows from a fitted model.")
    parser.add_argument("-n", "--n-rows", type=int, default=1000, help="by default 1000")
    parser.add_argument("--seed", type=int, default=0, help="by default 0")
    parser.add_argument("--component", type=int, help="draw from this one alone; -1 is the noise")
    arguments = parser.parse_args(words)
    if arguments.n_rows < 1 or arguments.seed < 0:
        parser.error("-n must be at least 1, and --seed at least 0")
    output = arguments.output.expanduser()
    check_output(output, arguments.n_rows)
    model = load_model(arguments)
    names = model.family.family.columns
    rng = np.random.default_rng(arguments.seed)
    blocks = _drawn(model, arguments.n_rows, rng, arguments.component)
    write_table(output, [*names, *unused(["component"], names)], blocks)
    print(f"Wrote {counted(arguments.n_rows, 'row')} to {output}")
    return 0


def _drawn(
    model: Model, n_rows: int, rng: np.random.Generator, component: int | None
) -> Iterator[Block]:
    names = model.family.family.columns
    levels = {name: pa.array(words) for name, words in model.family.levels.items()}
    length = max(2**12, BLOCK_CELLS // len(names))
    for start in range(0, n_rows, length):
        rows, components = model.sample(min(length, n_rows - start), rng, component)
        columns = [
            levels[name].take(cells.astype(int)) if name in levels else cells
            for name, cells in zip(names, rows.astype(float, copy=False).T, strict=True)
        ]
        yield [*columns, components]
