"""What every visualisation must do."""

import pickle
from collections.abc import Iterator
from contextlib import chdir
from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mixpipe.algorithms import EM, Gibbs
from mixpipe.core.data import Data
from mixpipe.families import Auto, Gaussian, Poisson, Regression
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder
from mixpipe.store.trace import Trace
from mixpipe.testing.contracts import enforce, require
from mixpipe.viz import Visualisation, render


def check_visualisation(plugin: Visualisation, run: str | Path | None = None) -> None:
    """Draw a run's folder, or else each of a few small runs that the plugin says it suits."""
    traces = _stock_traces() if run is None else {str(run): Trace.open(run)}
    enforce(plugin, (draws,), (plugin, traces))


def draws(subject: tuple[Visualisation, dict[str, Trace]]) -> None:
    plugin, traces = subject
    suited = {name: deepcopy(trace) for name, trace in traces.items() if plugin.suits(trace)}
    require(suited, f"It suits none of: {', '.join(traces)}. Pass a run's folder that it suits.")
    for name, trace in suited.items():
        before = _contents(trace)
        with TemporaryDirectory() as folder, chdir(folder):
            try:
                files = [path for path, _ in render(plugin, trace)]
            except Exception as error:
                raise RuntimeError(f"It says that it suits {name}, but: {error!r}") from error
            require(not any(Path().iterdir()), "`draw` must yield drawings, and write no files.")
        require(files, f"It says that it suits {name}, but draws nothing.")
        require(len(set(files)) == len(files), f"Two drawings share a file, among {files}.")
        require(_contents(trace) == before, "`draw` changes the trace, which other figures share.")


def _contents(trace: Trace) -> bytes:
    return pickle.dumps(
        (trace.parameters, trace.model.parameters, trace.history, trace.sample.rows)
    )


@cache
def _stock_traces() -> dict[str, Trace]:
    traces = {}
    for name, data, plan in _stock_runs():
        with TemporaryDirectory() as path:
            folder = RunFolder(path)
            folder.create({})
            folder.fit(data, plan)
            traces[name] = folder.trace()
    return traces


def _stock_runs() -> Iterator[tuple[str, Data, Plan]]:
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    points = rng.normal(4.0 * labels[:, None], size=(120, 3))
    flags = rng.random((120, 16)) < rng.beta(0.5, 0.5, (2, 16))[labels]
    table = np.column_stack([points[:, :2], flags[:, :3].sum(axis=1)])
    table[::7, 0] = table[::11, 2] = np.nan
    truth = {
        "weights": np.full(2, 0.5),
        "means": np.array([[0.0, 0], [4, 4]]),
        "covariances": np.stack([np.eye(2)] * 2),
    }
    short = EM(max_iter=2, tol=0)
    plan = Plan(Auto(), short, 2, search=False)
    yield "one column", Data(points[:, :1]), plan
    yield "two columns with K chosen", Data(points[:, :2]), Plan(Auto(), short, max_components=3)
    yield "three labelled columns", Data(points, labels=labels), plan
    yield "pictures", Data(flags, image_shape=(4, 4)), plan
    sampled = Plan(Auto(), Gibbs(chains=2, draws=20), 2)
    yield "sampled", Data(points[:, :2], labels=labels, truth=truth), sampled
    yield "factors", Data(points), Plan(Gaussian("factor", n_factors=1), short, 2, search=False)
    yield "counts", Data(rng.poisson(2 + 8 * labels[:, None])), Plan(Poisson(), short, 2)
    lines = Plan(Regression("x0 ~ x1 + x2"), short, 2, search=False)
    yield "a regression", Data(table, levels={"x2": tuple("abcd")}), lines
    yield "a table with text and missing cells", Data(table, levels={"x2": tuple("abcd")}), plan
