import subprocess
import sys

import matplotlib
import pytest
from PIL import Image

from mixpipe import MixpipeError, viz
from mixpipe.viz.figures.histogram import Histogram
from mixpipe.viz.figures.objective import Objective

pytestmark = pytest.mark.slow

ANY_RUN = "objective.png weights.png responsibilities.png confusion.png confusion.gif"


@pytest.mark.parametrize(
    ("dataset", "family", "own"),
    [
        ("synthetic_1d", "gaussian", "histogram.png histogram.gif"),
        ("synthetic_2d", "gaussian", "clusters.png clusters.gif density.png density.gif"),
        (
            "digits",
            "bernoulli",
            "clusters.png clusters.gif components.png components.gif "
            "images.png pixels.png exemplars.png",
        ),
    ],
)
def test_all_that_suit_are_written(trace_of, tmp_path, dataset, family, own):
    trace, settings = trace_of(dataset, family=family), matplotlib.rcParams.copy()
    written = viz.draw(trace, tmp_path)
    assert set(written) == set(tmp_path.rglob("[!.]*.*"))
    assert (tmp_path / "density.tsv").exists() == ("density" in own)
    assert {path.name for path in tmp_path.glob("figures/*")} == {*f"{ANY_RUN} {own}".split()}
    for path in tmp_path.glob("figures/*.gif"):
        with Image.open(path) as gif:
            assert gif.n_frames == len(trace.iterations)
    assert dict.items(matplotlib.rcParams) == dict.items(settings)


class Broken(viz.Visualisation):
    def draw(self, trace):
        raise KeyError("colour")


class Astray(viz.Visualisation):
    def draw(self, trace):
        yield "../summary", viz.new_figure()[0]


def test_failures_are_named_after_the_rest_is_drawn(trace_of, tmp_path):
    with pytest.raises(MixpipeError) as caught:
        viz.draw(trace_of("synthetic_2d"), tmp_path, [Histogram(), Broken(), Astray(), Objective()])
    assert "'histogram' does not suit" in str(caught.value)
    assert "'Broken' failed. KeyError: 'colour'" in str(caught.value)
    assert "'Astray' failed. '../summary' is a path" in str(caught.value)
    assert [path.name for path in tmp_path.rglob("[!.]*.*")] == ["objective.png"]


def test_importing_loads_no_slow_library():
    code = "import sys, mixpipe.viz; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "PIL", "pandas", "sklearn", "h5py", "numba"} & set(loaded)
