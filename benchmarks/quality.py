"""How good the default answer is on real tables, with and without known classes."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter, process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import Group
from rich.markup import escape
from rich.table import Table
from scipy.stats import ks_2samp
from sklearn.metrics import adjusted_rand_score

from benchmarks import peers
from benchmarks.peers import Clustering
from mixpipe import MixpipeError, Mixture

CLASS_COLUMN = "known_class"
REQUIRED_ARI = {"chosen": 0.62, "told": 0.68}
REQUIRED_TIME = 0.5  # Of mclust's.
MEASURES = {  # What is counted, and the share that must pass.
    "collapse": ("tables not decided by collapse, and with no variance at its floor", 1.0),
    "one group": ("tables with one group where no larger model predicts better", 1.0),
    "resemblance": ("numeric columns that 5,000 drawn rows resemble", 0.95),
    "seeds": ("tables on which seeds 0 and 1 agree, with ARI 0.9 or more", 29 / 34),
    "finite": ("tables whose odd rows get finite scores from the even rows' fit", 1.0),
}

Fitter = Callable[[pd.DataFrame, int | None], Clustering | None]
Tables = dict[str, pd.DataFrame]


class Check(NamedTuple):
    measure: str
    passed: bool
    detail: str


def default(frame: pd.DataFrame, size: int | None) -> Clustering:
    cpu, wall = process_time(), perf_counter()
    model = Mixture(size or "auto").fit(frame)
    seconds = process_time() - cpu, perf_counter() - wall
    return Clustering(model.predict(frame), *seconds)


def clustered(tables: Tables, fitters: dict[str, Fitter]) -> Iterator[dict[str, Any]]:
    """A line for each table, fitter and way of setting K."""
    for name, table in tables.items():
        print(name, file=sys.stderr)
        frame, classes = table.drop(columns=CLASS_COLUMN), table[CLASS_COLUMN].astype(str)
        with suppress(MixpipeError):  # So that compiling is not timed.
            default(frame[:: max(1, len(frame) // 100)], 2)
        for fitter, fit in fitters.items():
            for how, size in (("chosen", None), ("told", classes.nunique())):
                if found := fit(frame, size):
                    yield {
                        "table": name,
                        "fitter": fitter,
                        "how": how,
                        "ari": adjusted_rand_score(classes, found.labels),
                        "groups": len(set(found.labels)),
                        "cpu": found.cpu_seconds,
                        "wall": found.wall_seconds,
                    }


def known_classes(tables: Tables, with_peers: bool) -> tuple[list[Table], bool]:
    fitters: dict[str, Fitter] = {"mixpipe": default}
    if with_peers:
        fitters |= {"scikit-learn": peers.scikit_learn, "k-means": peers.k_means}
        fitters |= {"mclust": peers.mclust} if peers.has_mclust() else {}
    lines = pd.DataFrame(clustered(tables, fitters))
    ari = lines.pivot_table("ari", "table", ["fitter", "how"], sort=False)
    chosen = lines[lines["how"] == "chosen"]
    ours = chosen[chosen["fitter"] == "mixpipe"].set_index("table")
    headings = "table", "classes", "found", "seconds", *map("\n".join, ari.columns)
    agreement = Table(*headings, title="Known classes: adjusted Rand index, with K chosen and told")
    for name, row in ari.iterrows():
        sizes = tables[name][CLASS_COLUMN].nunique(), ours["groups"][name]
        figures = ours["wall"][name], *row
        agreement.add_row(escape(name), *map(str, sizes), *map("{:.2f}".format, figures))
    agreement.add_section()
    agreement.add_row("mean", "", "", "", *map("{:.3f}".format, ari.mean()))
    met = {how: ari["mixpipe", how].mean() >= bar for how, bar in REQUIRED_ARI.items()}
    required = (f"{bar}{_missed(met[how])}" for how, bar in REQUIRED_ARI.items())
    agreement.add_row("required", "", "", "", *required)

    seconds = chosen.groupby("fitter", sort=False)[["cpu", "wall"]].sum(min_count=1).dropna()
    times = Table("fitter", "CPU seconds", "wall seconds", title="All tables, with K chosen")
    for fitter, row in seconds.iterrows():
        times.add_row(fitter, *map("{:.1f}".format, row))
    if "mclust" in fitters:
        cpu, wall = seconds.loc["mixpipe"] / seconds.loc["mclust"]
        met["time"] = wall <= REQUIRED_TIME
        times.add_row("ratio", f"{cpu:.2f}", f"{wall:.2f}")
        times.add_row("required", "", f"{REQUIRED_TIME}{_missed(met['time'])}")
    elif with_peers:
        times.caption = "mclust was skipped: it needs R with the mclust package."
    return [agreement, times], all(met.values())


def collapse(frame: pd.DataFrame, model: Mixture) -> Iterator[tuple[bool, str]]:
    faults = [text for text in model.warnings_ if re.search("collaps|floor", text)]
    if "collapsed" in (table := pd.DataFrame(model.selection_)):
        larger = table["collapsed"][table["n_components"] > model.n_components_]
        if table["collapsed"][table["chosen"]].any() or (len(larger) and larger.all()):
            faults.append("The chosen model collapsed, or every larger one did.")
    yield not faults, "".join(faults[:1])


def one_group(frame: pd.DataFrame, model: Mixture) -> Iterator[tuple[bool, str]]:
    if model.n_components_ == 1:
        seen = np.random.default_rng(0).permutation(len(frame)) % 2 == 0
        one, *larger = (Mixture(size).fit(frame[seen]).score(frame[~seen]) for size in (1, 2, 3))
        gain = max(larger) - one
        yield gain <= 1e-6, f"K = {2 + np.argmax(larger)} gains {gain:.3g} a held-out row"


def resemblance(frame: pd.DataFrame, model: Mixture) -> Iterator[tuple[bool, str]]:
    drawn = pd.DataFrame(model.sample(5000, random_state=0)[0], columns=frame.columns)
    for name, column in frame.select_dtypes("number").items():
        cells = column.dropna()
        distance = ks_2samp(cells, drawn[name].astype(float), method="asymp").statistic
        bar = 0.05 + 1.36 / np.sqrt(len(cells))
        yield distance <= bar, f"{name}: {distance:.3f} > {bar:.3f}"


def seeds(frame: pd.DataFrame, model: Mixture) -> Iterator[tuple[bool, str]]:
    other = Mixture(random_state=1).fit(frame)
    ari = adjusted_rand_score(model.predict(frame), other.predict(frame))
    yield ari >= 0.9, f"ARI {ari:.2f}, K = {model.n_components_} and {other.n_components_}"


def finite(frame: pd.DataFrame, model: Mixture) -> Iterator[tuple[bool, str]]:
    scores = Mixture().fit(frame[::2]).score_samples(frame[1::2])
    yield np.isfinite(scores).all(), f"{np.sum(~np.isfinite(scores))} rows"


def checked(name: str, frame: pd.DataFrame) -> Iterator[Check]:
    """A refusal fails its measure, and the others go on."""
    model = Mixture().fit(frame)
    print(f"{name}: K = {model.n_components_}", file=sys.stderr)
    tests = collapse, one_group, resemblance, seeds, finite
    for measure, test in zip(MEASURES, tests, strict=True):
        try:
            outcomes = [*test(frame, model)]
        except MixpipeError as error:
            outcomes = [(False, str(error))]
        yield from (Check(measure, passed, f"{name}: {detail}") for passed, detail in outcomes)


def any_table(tables: Tables) -> tuple[list[Table], bool]:
    checks = [check for name, frame in tables.items() for check in checked(name, frame)]
    totals, all_met = Table("measure", "passed", "share", "required", title="Any table"), True
    failures = Table("measure", "table", title="What failed")
    for measure, (words, required) in MEASURES.items():
        own = [check for check in checks if check.measure == measure]
        n_passed = sum(check.passed for check in own)
        share = n_passed / len(own) if own else 1.0
        bar = f"{required:.0%}{_missed(share >= required)}"
        totals.add_row(words, f"{n_passed} of {len(own)}", f"{share:.1%}", bar)
        all_met &= share >= required
        for check in own:
            if not check.passed:
                failures.add_row(measure, escape(check.detail))
    return [totals, failures] if failures.rows else [totals], all_met


def _missed(met: bool) -> str:
    return "" if met else " MISSED"


def _read(folder: Path, patterns: Sequence[str]) -> Tables:
    paths = sorted(folder.glob("*.csv"))
    return {
        path.stem: pd.read_csv(path)
        for path in paths
        if any(each == folder.name or path.match(f"{each}.csv") for each in patterns)
    }


def run(
    data: Path | None, tables: Sequence[str] = ("*",), with_peers: bool = True
) -> tuple[Group, bool]:
    warnings.simplefilter("ignore")
    if not (data := data or os.environ.get("MIXPIPE_TEST_DATA")):
        return Group("quality was skipped: it needs --data or MIXPIPE_TEST_DATA."), True
    labelled, ordinary = (_read(Path(data, name), tables) for name in ("labelled", "ordinary"))
    if not (labelled or ordinary):
        return Group(escape(f"No such table in labelled/ or ordinary/ of {data}.")), False
    results = [known_classes(labelled, with_peers)] if labelled else []
    results += [any_table(ordinary)] if ordinary else []
    shown = Group(*(table for own, _ in results for table in own))
    return shown, all(met for _, met in results)
