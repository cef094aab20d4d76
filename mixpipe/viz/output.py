"""From what plugins yield to PNG, GIF and TSV files."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from mixpipe.backends.threads import single_threaded_blas
from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import available, create, name_of
from mixpipe.store.atomic import write_atomically
from mixpipe.store.folder import RunFolder
from mixpipe.store.trace import Trace
from mixpipe.viz.animation import Animation
from mixpipe.viz.base import Drawing, Visualisation


def draw(trace: Trace, run_dir: Path, plugins: Sequence[Visualisation] | None = None) -> list[Path]:
    """Write the figures of `plugins`, or of all that suit. One that fails stops no other."""
    written, problems = [], []
    cause, ledger = None, RunFolder(run_dir).files
    chosen: list[Any] = list(available("visualisation") if plugins is None else plugins)
    for choice in chosen:
        name = choice if isinstance(choice, str) else name_of("visualisation", choice)
        name = name or type(choice).__name__
        files = {}
        try:
            plugin = create("visualisation", name) if isinstance(choice, str) else choice
            if plugin.suits(trace):
                rendered = dict(render(plugin, trace))
                ledger.check(*(Path(run_dir, path) for path in rendered))
                files = rendered
            elif plugins is not None:
                problems.append(f"The visualisation {name!r} does not suit this run.")
        except Exception as error:
            kind = "" if isinstance(error, MixpipeError) else f"{type(error).__name__}: "
            reason = " ".join(str(error).split()).rstrip(".")
            problems.append(f"The visualisation {name!r} failed. {kind}{reason}.")
            cause = error
        # Outside the `try`: a full disk is no fault of the plugin's.
        written += [write(ledger.claim(path), content) for path, content in files.items()]
    if problems:
        raise MixpipeError(" ".join(problems)) from cause
    return written


def render(plugin: Visualisation, trace: Trace) -> Iterator[tuple[str, bytes]]:
    """Each of a plugin's files: its path within the run's folder, and its content."""
    # A frame's products are small, and BLAS's threads would spin between them.
    with single_threaded_blas():
        for name, drawing in plugin.draw(trace):
            if Path(name).name != name:
                raise MixpipeError(f"{name!r} is a path; a drawing's name must be a plain one.")
            suffix, content = encode(drawing)
            yield f"{'' if suffix == 'tsv' else 'figures/'}{name}.{suffix}", content


def encode(drawing: Drawing) -> tuple[str, bytes]:
    """The file suffix and the content for a drawing."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    content = BytesIO()
    if isinstance(drawing, Animation):
        return "gif", drawing.to_gif()
    if isinstance(drawing, np.ndarray):
        np.savetxt(content, drawing, fmt="%.8g", delimiter="\t")
        return "tsv", content.getvalue()
    if not isinstance(drawing, Figure):
        raise MixpipeError(f"A {type(drawing).__name__} is not a figure, animation or array.")
    # savefig would draw the figure twice, and compress harder than is worth the time.
    canvas = FigureCanvasAgg(drawing)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.save(content, "PNG", compress_level=2)
    return "png", content.getvalue()


def write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return path
