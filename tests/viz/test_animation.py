from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image, ImageSequence

from mixpipe.viz import colours, new_figure
from mixpipe.viz.artists import Dots, Ellipses
from mixpipe.viz.figures.clusters import Clusters
from mixpipe.viz.gif import encode_gif


def decode(content):
    frames = ImageSequence.Iterator(Image.open(BytesIO(content)))
    return np.array([np.array(frame.convert("RGB")) for frame in frames], int)


def redraw(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].astype(int)


def test_few_colours_survive_exactly_when_pixels_change_and_change_back():
    rng = np.random.default_rng(0)
    pictures = np.full((5, 30, 40, 4), 255, np.uint8)
    pictures[1, 3:9, 5:20, :3] = (200, 10, 30)
    pictures[3:, :, :, :3] = rng.integers(0, 2, (2, 30, 40, 3)) * 255
    content = encode_gif(pictures, list(pictures), [100] * 5)
    np.testing.assert_array_equal(decode(content), pictures[..., :3])


def test_the_background_stays_white_among_many_greys():
    pictures = np.full((2, 4, 256, 4), 255, np.uint8)
    pictures[1, 0, :, :3] = np.arange(256)[:, None]
    decoded = decode(encode_gif(pictures, list(pictures), [100] * 2))
    assert (decoded[:, 1:] == 255).all()
    np.testing.assert_allclose(decoded, pictures[..., :3], atol=8)


@pytest.mark.slow
def test_each_frame_matches_a_full_redraw(trace_of):
    _, (_, animation) = Clusters(frames=4).draw(trace_of("synthetic_2d"))
    frames = decode(animation.to_gif())
    assert len(frames) == 4
    animation.figure.set_layout_engine(None)
    animation.figure.set_dpi(animation.dpi)
    for frame, picture in zip(animation.frames, frames, strict=True):
        animation.show(frame)
        error = np.abs(picture - redraw(animation.figure)).max(axis=2)
        assert error.mean() < 1
        assert (error > 40).mean() < 1e-3


def test_dots_land_where_their_points_are_in_their_own_colours():
    figure, axes = new_figure()
    axes.set(xlim=(0, 10), ylim=(0, 10))
    points = np.array([[1.0, 2], [8, 3], [4, 9], [50, 50]])
    Dots(axes, points, size=6).blend(np.eye(4), colours(4))
    for dpi in (60, 130):
        figure.set_dpi(dpi)
        picture = redraw(figure)[::-1]
        x, y = axes.transData.transform(points[:3]).astype(int).T
        np.testing.assert_allclose(picture[y, x], 255 * colours(3), atol=22)


def test_ellipses_lie_two_standard_deviations_out():
    centre, covariance = np.array([1.0, -2]), np.array([[2, 1.2], [1.2, 1]])
    ellipses = Ellipses(new_figure()[1], 1)
    ellipses.move(centre[None], covariance[None], np.ones(1))
    offsets = ellipses.artists[0].get_segments()[0] - centre
    np.testing.assert_allclose((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1), 4)


@pytest.mark.slow
def test_a_gif_pauses_before_and_after_a_move(trace_of):
    trace = replace(trace_of("synthetic_2d", max_iter=8), moves=((4, "split"),))
    _, (_, animation) = Clusters().draw(trace)
    frames = ImageSequence.Iterator(Image.open(BytesIO(animation.to_gif())))
    held = [frame.info["duration"] for frame in frames]
    assert held[3] == held[4] > held[2] == held[5]
