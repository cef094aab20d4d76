"""Whole calls of every family and structure, beside the fastest peer that does the same job."""

import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from rich.table import Table

from benchmarks.calls.cases import CASES, Case
from benchmarks.calls.contenders import PEERS, mixpipe
from benchmarks.calls.timing import timed, timed_mclust

CALLS = "fit", "predict", "predict_proba", "score_samples", "sample"
Times = dict[str, float]


def in_own_process(contender: Any) -> list[Times]:
    print(contender.__name__, file=sys.stderr)
    with get_context("forkserver").Pool(1) as pool:
        return pool.map(partial(timed, contender), CASES)


def compare(case: Case, ours: Times, peers: dict[str, Times]) -> tuple[list[str], bool]:
    cells, passed = [str(case)], True
    for call in CALLS:
        seconds, name = min(
            ((own[call], name) for name, own in peers.items() if call in own), default=(0, "")
        )
        ratio = seconds / ours[call]
        met = not name or ratio >= (2 if case.n_rows >= 30_000 else 1)
        cells.append(
            f"{1e3 * ours[call]:.3g}" + f" {ratio:.1f}x {name[:2]}" * bool(name) + " !" * (not met)
        )
        passed &= met
    gap = min((abs(own["score"] - ours["score"]) for own in peers.values() if own), default=0)
    return [*cells, f"{gap:.0e}"], passed


def run(data: Path | None) -> tuple[Table, bool]:
    ours, theirs = in_own_process(mixpipe), {peer.__name__: in_own_process(peer) for peer in PEERS}
    theirs["mclust"] = [*map(timed_mclust, CASES)]
    caption = f"Milliseconds, and the ratio to the fastest of {', '.join(theirs)}; ! is a miss."
    table, passed = Table("case", *CALLS, "gap per row", title="Whole calls", caption=caption), True
    for place, case in enumerate(CASES):
        cells, met = compare(case, ours[place], {name: own[place] for name, own in theirs.items()})
        table.add_row(*cells)
        passed &= met
    return table, passed
