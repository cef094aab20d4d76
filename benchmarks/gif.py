"""A 100-frame GIF of the ring's fit: mixpipe against FuncAnimation redrawing each frame."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from matplotlib.animation import FuncAnimation, PillowWriter
from PIL import Image
from rich.table import Table

from mixpipe.core.registry import create
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder
from mixpipe.viz import Animation

N_FRAMES = 100


def by_mixpipe(scene: Animation, path: Path) -> None:
    path.write_bytes(scene.to_gif())


def by_func_animation(scene: Animation, path: Path) -> None:
    # In fairness to the peer, the layout is solved once and not at every frame.
    scene.figure.draw_without_rendering()
    scene.figure.set_layout_engine(None)
    animation = FuncAnimation(scene.figure, scene.show, scene.frames)
    animation.save(path, PillowWriter(fps=10), dpi=scene.dpi)


def run(data: Path | None, repeats: int = 3) -> tuple[Table, bool]:
    """The best times in seconds, for the same figure, update function, frames and size."""
    with TemporaryDirectory() as directory:
        folder, path = RunFolder(Path(directory)), Path(directory, "scene.gif")
        plan = Plan(
            family=create("family", "gaussian", {"covariance": "spherical"}),
            algorithm=create(
                "algorithm", "em", {"max_iter": N_FRAMES, "tol": 0, "accelerate": False}
            ),
            n_components=7,
            search=False,
        )
        folder.create({})
        folder.fit(create("dataset", "ring").load(), plan)
        trace, clusters = folder.trace(), create("visualisation", "clusters", {"frames": N_FRAMES})
        seconds = {by_mixpipe: [], by_func_animation: []}
        for write in [*seconds] * repeats:
            _, (_, scene) = clusters.draw(trace)
            started = perf_counter()
            write(scene, path)
            seconds[write].append(perf_counter() - started)
            with Image.open(path) as gif:
                assert gif.n_frames == N_FRAMES
    ours, peer = map(min, seconds.values())
    table = Table("mixpipe", "FuncAnimation", "ratio", "required", title=f"A {N_FRAMES}-frame GIF")
    table.add_row(f"{ours:.2f} s", f"{peer:.2f} s", f"{peer / ours:.1f}x", "3x")
    return table, peer / ours >= 3
